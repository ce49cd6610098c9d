"""The visitor's page, the presenter's desk, and the OpenAI-compatible API."""
