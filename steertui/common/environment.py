"""Set the environment variables that the Hugging Face libraries read."""

import io
import os
from pathlib import Path

from steertui.common.files import read_text


def prepare() -> None:
    """Call this before the hub's client is imported, since the client reads these variables only then."""
    if (dotenv := Path(".env")).is_file():
        from dotenv import dotenv_values

        values = dotenv_values(stream=io.StringIO(read_text(dotenv, 1_000_000)))
        for key in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            if value := values.get(key):
                os.environ.setdefault(key, value)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["USE_HUB_KERNELS"] = "0"  # Those kernels are remote code.
