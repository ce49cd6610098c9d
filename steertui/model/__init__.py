"""Find, load and run a model. This package knows nothing of directions or faders."""
