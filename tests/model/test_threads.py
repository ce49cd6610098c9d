from types import SimpleNamespace

import pytest

from steertui.model.backends import threads


@pytest.fixture
def second(monkeypatch):
    """Let a second pass on four cores, of which other programs take `taken`. Give the threads for the next one."""
    clock, governor = SimpleNamespace(now=0.0, idle=0.0, ours=0.0), threads.Governor()
    monkeypatch.setattr(threads, "torch", SimpleNamespace(get_num_threads=lambda: 4))
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.ours))
    monkeypatch.setattr(threads, "psutil", SimpleNamespace(cpu_times=lambda: clock, cpu_count=lambda: 4))

    def second(taken, spinning=False):
        ours = min(governor.threads(), 4 - taken)
        clock.now += 1
        clock.ours += 4 - taken if spinning else ours
        clock.idle += 0 if spinning else 4 - taken - ours
        governor.note(1.0, ours)
        return governor.threads()

    return second


def test_cores_are_left_to_other_programs_and_taken_back(second):
    assert [second(taken) for taken in (0, 1, 1, 3.9, 3.9, 2, 0, 0)] == [4, 3, 3, 1, 1, 2, 4, 4]


def test_a_core_on_which_only_our_own_thread_spins_is_taken_back(second):
    assert [second(taken, spinning=True) for taken in (1, 1, 0)] == [3, 3, 4]


def test_a_little_other_work_costs_no_thread(second):
    assert [second(0.2), second(0.2)] == [4, 4]
