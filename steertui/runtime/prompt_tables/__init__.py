"""Answer a whole table of prompts, and resume one that was stopped."""
