"""Serve the visitor's page, and keep each visitor's chat."""
