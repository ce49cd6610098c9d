"""Start the process that runs llama.cpp, call its methods, and report its death as an error."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import IO, Any

from steertui.common.errors import UserError
from steertui.model.backends.llama import messages
from steertui.model.sources.folder import LoadedFiles

_DEFAULTS = {
    "GGML_NO_BACKTRACE": "1",  # Otherwise a crash starts a debugger.
    # The threads wait for each other after every operation. If they spin for long, a busy core all but stops them.
    "GOMP_SPINCOUNT": "3000",
}


class LlamaProcess:
    """The process ends with this object, or with steertui. After a crash, the next call starts another."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._child: _Child | None = None
        self._loaded: tuple[tuple[object, ...], LoadedFiles] | None = None

    @property
    def pid(self) -> int | None:
        return self._child.popen.pid if self._child else None

    def load(self, *arguments: object, files: LoadedFiles, report: Callable[[float], None]) -> messages.Loaded:
        loaded: messages.Loaded = self.call("load", *arguments, answer=report)
        self._loaded = arguments, files
        return loaded

    def call(self, method: str, *arguments: object, answer: Callable[..., object] = lambda *question: None) -> Any:
        """Call a method of `child.host.Host`. `answer` gets the questions that it asks on the way."""
        with self._lock:
            try:
                if not self._child:
                    self._child = _Child()
                    if self._loaded:
                        _load_again(self._child, *self._loaded)
                problem, result = self._child.call(method, arguments, answer)
            except BaseException:  # The two ends are out of step now.
                if self._child:
                    self._child.stop()
                self._child = None
                raise
        if problem:
            raise UserError(problem)
        return result


class _Child:
    def __init__(self) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-m", "steertui.model.backends.llama.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            env=_DEFAULTS | os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl+C is for steertui, which stops between two tokens.
            pipesize=2**20,
        )
        self.stop = weakref.finalize(self, _stop, self.popen, self._output)

    def call(self, method: str, arguments: tuple[object, ...], answer: Callable[..., object]) -> tuple[str, Any]:
        """Return the problem, if there was one, and the result."""
        kind, value = self._exchange((method, arguments))
        while kind == "question":
            kind, value = self._exchange(answer(*value))
        return (value, None) if kind == "problem" else ("", value)

    def _exchange(self, message: object) -> Any:
        assert self.popen.stdin and self.popen.stdout
        try:
            messages.send(self.popen.stdin, message)
            return messages.receive(self.popen.stdout)
        except (OSError, EOFError, UnpicklingError):
            raise UserError(self._cause_of_death()) from None

    def _cause_of_death(self) -> str:
        status = self.popen.wait()
        self._output.seek(0)
        last_line = self._output.read().decode(errors="replace").strip().rpartition("\n")[2]
        last_words = re.sub(r"^\S*/", "", last_line)[:300]  # An assertion starts with the path of its source file.
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        cause = f"{cause}: {last_words}" if last_words else cause
        return (
            f"llama.cpp crashed ({cause}). If it happens again, free some memory, or try --device cpu or another file."
        )


def _load_again(child: _Child, arguments: tuple[object, ...], files: LoadedFiles) -> None:
    problem, _ = child.call("load", arguments, lambda progress: None)
    files.check()
    if problem:
        raise UserError("llama.cpp can't load the model again. Pick it anew, or start steertui again.")


def _stop(popen: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
    popen.kill()
    with suppress(OSError), popen, output:  # Leaving the block closes the pipes and waits.
        pass
