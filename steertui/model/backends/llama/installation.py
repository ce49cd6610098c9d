"""Tell whether llama-cpp-python is installed, and how to install it."""

from functools import cache
from importlib.util import find_spec

from steertui.common.errors import UserError
from steertui.common.install import install_command
from steertui.model.backends.llama.messages import Device
from steertui.model.backends.llama.process import LlamaProcess

REQUIREMENT = "llama-cpp-python>=0.3.38,<0.4"
BUILD_FLAGS = {"cuda": "-DGGML_CUDA=ON", "vulkan": "-DGGML_VULKAN=ON", "rocm": "-DGGML_HIP=ON"}
"""On a Mac, Metal needs no flag."""


def is_installed() -> bool:
    return find_spec("llama_cpp") is not None


def gpus() -> list[Device]:
    try:
        return LlamaProcess().call("gpus") if is_installed() else []
    except UserError:  # It may have been compiled for a driver that is gone.
        return []


@cache
def reaches_a_gpu() -> bool:
    return bool(gpus())


def command(device: str) -> str:
    """Write the command that compiles llama.cpp for a device. A cached build may have been for another."""
    flag = BUILD_FLAGS.get(device.lower().partition(":")[0])
    again = ("--force-reinstall", "--no-deps") if is_installed() else ()
    return (f"CMAKE_ARGS={flag} " if flag else "") + install_command("--no-cache-dir", *again, REQUIREMENT)


def advice(device: str) -> str:
    return f"the `llama` extra, which compiles llama.cpp in a few minutes. Run: {command(device)}"
