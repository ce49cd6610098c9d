"""Activation addition on GPT-2, from one pair of raw texts."""
