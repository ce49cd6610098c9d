"""Apply each save of the control file to the steering state."""

import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from steertui.common.errors import UserError, cannot_write, explain
from steertui.steering import control_file, listeners
from steertui.steering.state import Setting, Steering


class ControlWatcher:
    def __init__(
        self, path: Path | None, steering: Steering, known: Callable[[], Collection[str]], warn: Callable[[str], None]
    ) -> None:
        """A file that the user names applies at once. The default one may be stale, so only later saves do."""
        self._path = (path or control_file.default_path()).resolve()
        self._steering = steering
        self._known = known
        self._warn = warn
        self._stop = threading.Event()
        self._closing_steps = ExitStack()
        self._thread = threading.Thread(target=self._watch, name="steertui-control", daemon=True)
        self._last: dict[str, Setting] = {}
        if not path:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UserError(cannot_write(self._path.parent, error)) from None
        elif not self._path.parent.is_dir():
            raise UserError(f"Can't watch {path}: its folder doesn't exist.")
        self._seen = self._stamp()
        if path:
            self._apply(control_file.read_text(self._path), None)
        else:
            with suppress(UserError):
                self._last = control_file.parse(self._path, control_file.read_text(self._path))

    def start(self) -> None:
        self._closing_steps.enter_context(listeners.listening(self._path))
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._closing_steps.close()
        if self._thread.is_alive():
            self._thread.join(1)

    def _watch(self) -> None:
        from watchfiles import watch

        # Editors save by renaming a new file, so the folder is watched. The timeouts catch a save that came
        # before the watch began.
        wakeups = watch(
            self._path.parent,
            watch_filter=lambda change, path: Path(path).name == self._path.name,
            recursive=False,
            debounce=50,
            step=10,
            rust_timeout=250,
            yield_on_timeout=True,
            stop_event=self._stop,
        )
        try:
            for _ in wakeups:
                self._apply_if_changed()
        except (OSError, RuntimeError) as error:
            self._closing_steps.close()
            self._warn(f"The control file is no longer watched. {explain(error)}")

    def _apply_if_changed(self) -> None:
        stamp = self._stamp()
        if stamp == self._seen:
            return
        self._seen = stamp
        try:
            # A missing or empty file is a save that is under way.
            if (text := control_file.read_text(self._path)).strip():
                self._apply(text, control_file.receipt(self._path, text))
        except UserError as error:
            self._warn(f"{error} The faders stay as they were.")

    def _apply(self, text: str, receipt: control_file.Receipt | None) -> None:
        settings = control_file.parse(self._path, text)
        moved = settings
        if receipt and receipt.names:
            moved = {name: new for name, new in moved.items() if name in receipt.names or new != self._last.get(name)}
        control_file.check_names(self._path, text, moved, self._known())
        if receipt and receipt.names is None:
            self._steering.set_all(settings)
        else:
            self._steering.set(dict.fromkeys(self._last.keys() - settings.keys(), Setting()) | moved)
        self._last = settings

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_mtime_ns, stat.st_ino, stat.st_size
