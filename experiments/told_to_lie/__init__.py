"""A probe for "told to lie", tested on true against false statements. README.md has the method."""
