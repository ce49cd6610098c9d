"""Steer a model's choice of programming language and library. README.md has the method."""
