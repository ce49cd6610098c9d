"""Find, read and run sparse autoencoders (SAEs)."""
