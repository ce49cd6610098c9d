"""Hold the faders' state, let other programs change it, and turn it into pushes."""
