"""Generate replies: the token loop, its lanes, and the events that it reports."""
