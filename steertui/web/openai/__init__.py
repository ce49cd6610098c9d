"""Serve the OpenAI-compatible API."""
