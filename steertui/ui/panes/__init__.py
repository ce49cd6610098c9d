"""The parts of a screen: each pane and bar has a file."""
