"""Tune and confirm a direction against a goal, and fit probes."""
