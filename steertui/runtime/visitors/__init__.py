"""Queue and answer the requests that come from the visitor's page and the API."""
