"""Describe a direction to a person: its verdict, its curves and its card."""
