"""Turn replies and faders into styled lines. Nothing here is a widget."""
