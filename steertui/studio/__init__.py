"""Ties a model, its directions and a session together, for the app and for headless commands."""
