"""Run rows of tokens through a model: the prefill, and then one forward pass for each token."""
