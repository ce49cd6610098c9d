"""Sparse autoencoders (SAEs): find one, read it, and look through its features."""

from steertui.directions.saes.layouts import is_held, load, of
from steertui.directions.saes.sae import Sae, scaled

__all__ = ["Sae", "is_held", "load", "of", "scaled"]
