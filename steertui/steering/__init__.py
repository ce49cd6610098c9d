"""The faders, the programs that move them, and the pushes that follow from them."""
