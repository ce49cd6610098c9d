"""Plan a model's device, precision and context so that it fits this machine."""
