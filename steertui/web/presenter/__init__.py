"""Serve the presenter's desk and the stage, and carry a talk over a restart."""
