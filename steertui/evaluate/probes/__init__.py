"""Linear probes: read labelled data, fit and test one at each layer, and report it beside its baselines."""
