"""Use steertui from Python, as docs/python.md describes. Nothing else in the package is a public interface."""

from steertui.api.model import Model, load
from steertui.api.results import Direction, Lane, Reply, read_session
from steertui.common.errors import UserError

__all__ = ["Direction", "Lane", "Model", "Reply", "UserError", "load", "read_session"]
