"""Define a concept, and read one from the files that people write and publish. Nothing here needs a model."""
