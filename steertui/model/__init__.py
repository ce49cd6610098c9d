"""Find, load and run a model. Knows nothing of steering."""
