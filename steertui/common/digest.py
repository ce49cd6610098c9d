"""Name a value by its content."""

import hashlib

import msgspec


def digest(value: object, length: int = 16) -> str:
    """Stored files are found by these names, so the encoding must never change."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:length]
