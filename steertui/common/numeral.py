"""Keep a number from a user's table as it was typed, so that 1.10 is a whole prompt and -1.5 is still a number."""

import math
import re

_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,30})([.,][0-9]+)?([eE][+-]?[0-9]+)?")


class Numeral(str):
    """The text of a number. As in a data frame, NaN stands for an empty cell."""

    __slots__ = ()

    @property
    def is_nan(self) -> bool:
        return self.lower() == "nan"

    @property
    def value(self) -> int | float | str | None:
        """The number itself. It stays text if it has a decimal comma or is infinite, since JSON can hold neither."""
        try:
            number = int(self) if self.lstrip("+-").isdecimal() else float(self)
            return number if math.isfinite(number) else None if self.is_nan else str(self)
        except (ValueError, OverflowError):
            return str(self)


def numeral_or_text(cell: str) -> str:
    """Mark a number in a format that has no types. One with a leading zero, such as 007, is text."""
    return Numeral(cell) if _NUMBER.fullmatch(cell) else cell
