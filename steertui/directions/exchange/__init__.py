"""Bring vectors in from other tools, combine them, and export them."""
