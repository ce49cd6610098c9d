"""Put a model, its directions and a session together, for every front end."""
