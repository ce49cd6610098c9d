"""Decide what a model's name means, and find or download its files."""
