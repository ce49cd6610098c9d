"""Measure how many steered replies are good: they show the trait, answer the prompt, and read well to the end."""
