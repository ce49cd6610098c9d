"""Run a compiled kernel on several threads, and use fewer of them while other programs keep the cores busy.

The threads of a kernel wait for each other many times in a pass. If one of them has to share its core, all the others
wait for it too, and one thread fewer is much faster. No kernel's result depends on the number of threads.
"""

import ctypes
import math
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import torch

# The kernels run on PyTorch's threads. Those spin for a while after its work, so others would fight them for the cores.
_PARALLEL = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_WINDOW = 0.3
"""The seconds of running kernels after which the number of threads is reconsidered."""
_SLACK = 0.3
"""The fraction of a core that may be missing before it counts as taken."""


class Governor:
    """Decides how many cores to leave to other programs."""

    def __init__(self) -> None:
        self.left_out = 0
        self._wall = self._cpu = 0.0
        self._last_reading = (0.0, 0.0)

    def threads(self) -> int:
        return max(1, torch.get_num_threads() - self.left_out)

    def note(self, wall: float, cpu: float) -> None:
        """Count the seconds that a kernel took, and the seconds of processor time that the process got in them."""
        self._wall += wall
        self._cpu += cpu
        if self._wall < _WINDOW:
            return
        threads, cores = self.threads(), self._cpu / self._wall
        self._wall = self._cpu = 0.0
        # Our own time counts as free: a thread that we left out spins after PyTorch's work, so no core is idle.
        now, free_now = time.monotonic(), psutil.cpu_times().idle + time.process_time()
        (then, free_then), self._last_reading = self._last_reading, (now, free_now)
        if threads > 1 and cores < threads - _SLACK:
            self.left_out += threads - max(1, math.floor(cores + _SLACK))
        elif self.left_out:
            taken_by_others = (psutil.cpu_count() or 1) - (free_now - free_then) / (now - then)
            self.left_out = min(self.left_out, max(0, math.ceil(taken_by_others - _SLACK)))


_GOVERNOR = Governor()


def run(kernel: int, job: int, most: int | None = None) -> None:
    """Call the C function at the address `kernel` with `job` on each thread, on `most` threads at most."""
    threads = min(_GOVERNOR.threads(), most or torch.get_num_threads())
    wall, cpu = time.perf_counter(), time.process_time()
    if _PARALLEL:
        _PARALLEL(ctypes.c_void_p(kernel), ctypes.c_void_p(job), threads, 0)
    else:  # Windows has another OpenMP.
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(ctypes.CFUNCTYPE(None, ctypes.c_int64)(kernel), [job] * threads))
    if threads == _GOVERNOR.threads():
        _GOVERNOR.note(time.perf_counter() - wall, time.process_time() - cpu)
