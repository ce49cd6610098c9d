"""A thin file per command. Heavy imports stay inside the commands, so that the rest start fast."""
