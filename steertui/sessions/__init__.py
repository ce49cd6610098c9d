"""Write and read the session log, and replay, verify or export it."""
