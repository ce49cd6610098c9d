"""Steer a language model while it writes."""

__version__ = "0.5.0"
