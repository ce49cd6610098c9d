"""Concepts, and the directions that are built from them."""
