"""The session log: writing it, reading it, and what can be made from it."""
