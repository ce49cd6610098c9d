"""The commands, with a thin file for each. Heavy imports stay inside a command, so that the others start fast."""
