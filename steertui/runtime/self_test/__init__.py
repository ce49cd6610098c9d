"""Check the six promises on the user's own device, for `steertui doctor --test`."""
