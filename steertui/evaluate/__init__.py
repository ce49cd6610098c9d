"""Score text, and say how sure a score is."""
