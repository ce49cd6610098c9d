"""The back end that runs any architecture, on any device, through transformers' own code."""
