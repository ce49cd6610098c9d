"""What the live screen knows and does, apart from its widgets."""
