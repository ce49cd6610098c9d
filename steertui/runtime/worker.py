"""Run the model on one thread of its own."""

import threading
from collections import deque
from collections.abc import Callable


class Worker:
    """A thread that runs submitted tasks in order, and calls `step` between them."""

    def __init__(self, step: Callable[[], float | None], failed: Callable[[Exception], None]) -> None:
        """`step` gives the seconds to rest before it is called again, or None to rest until the worker is woken."""
        self._step = step
        self._failed = failed
        self._tasks: deque[Callable[[], None]] = deque()
        self._wake = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="steertui-model", daemon=True)
        self._thread.start()

    def submit(self, task: Callable[[], None]) -> None:
        self._tasks.append(task)
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    def close(self, timeout: float | None) -> None:
        """Finish the submitted tasks and end. A thread can't be interrupted, so the wait has a limit."""
        self._closing = True
        self.wake()
        self._thread.join(timeout)

    def _run(self) -> None:
        self._wake.wait()  # `step` belongs to whoever made the worker, who may not be ready before that.
        while self._tasks or not self._closing:
            self._wake.clear()
            try:
                if self._tasks:
                    self._tasks.popleft()()
                elif not self._closing and (seconds := self._step()) != 0:
                    self._wake.wait(seconds)
            except Exception as error:  # The thread must outlive any one job.
                self._failed(error)
                if not self._tasks:
                    self._wake.wait(1.0)  # A step that fails every time must not flood the screen.
