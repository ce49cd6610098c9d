"""Score a text for a trait and for fluency, and say how sure a mean score is."""
