"""Read the config file, which holds defaults for the commands' flags, the theme, and keys."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.engine.option_keys import given_options, with_option_keys
from steertui.engine.options import CHAT, DEFAULTS
from steertui.inputs.yaml_file import AnyCase, read_yaml
from steertui.model.setup import Dtype, Quantize
from steertui.runtime.pace import checked_rate


def _split_keys(typed: object) -> object:
    """Split a text into key names. `l, right` and `l right` are two keys, but `ctrl + e` is one."""
    if not isinstance(typed, str):
        return typed
    return re.split(r",?\s+|,(?=.)", re.sub(r"(?i)(ctrl|control|alt|option|shift)\s*\+\s*", r"\1+", typed.strip()))


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Keys = Annotated[tuple[_Text, ...], Field(min_length=1), BeforeValidator(_split_keys)]


@with_option_keys(CHAT)
class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    model: _Text = ""
    device: Annotated[_Text, AnyCase] = "auto"
    dtype: Annotated[Dtype, AnyCase] = "auto"
    quantize: Annotated[Quantize, AnyCase] = "auto"
    context: Annotated[int, Field(ge=16)] | None = None
    pace: float | None = None
    theme: Annotated[Literal["auto", "dark", "light", "terminal"], AnyCase] = "auto"
    keys: Annotated[dict[str, _Keys], BeforeValidator(lambda typed: typed or {})] = {}

    def flags(self) -> dict[str, Any]:
        """Pick the values of only those flags that the file sets."""
        return self.model_dump(exclude_unset=True, exclude={"theme", "keys"})


def read() -> Config:
    config = read_yaml(paths.config(), Config, may_be_empty=True)
    try:
        DEFAULTS.changed(**given_options(config))
        checked_rate(config.pace or 0)
    except UserError as error:
        raise UserError(f"{paths.config()}: {error}") from None
    return config
