"""Refuse a parameter of the OpenAI-compatible API by its name."""

from typing import Any

import msgspec

from steertui.web.guard import RefusalError


def unsupported(name: str) -> RefusalError:
    return RefusalError(400, f"`{name}` is not supported.", "unsupported_parameter", name)


def invalid(name: str, problem: str) -> RefusalError:
    """`problem` is the rest of a sentence that starts with the name."""
    return RefusalError(400, f"`{name}` {problem}.", "invalid_value", name)


def converted(value: object, shape: Any, name: str) -> Any:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise invalid(name, f"is invalid: {error}") from None
