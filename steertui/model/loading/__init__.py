"""Load a model on the back end that its files need."""
