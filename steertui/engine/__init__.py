"""The steering state, the token loop, and the events that it writes."""
