"""Define the events of a reply, and the transcript that they add up to."""
