"""Threads, memory and the process: what `runtime/` promises around a call."""

import os
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.compiler.runtime.threads import _LOCAL_RANKS, thread_count

X = np.random.default_rng(0).normal(size=(300, 400)).astype(np.float32)


def work(x):
    return np.sum(np.tanh(x @ x.T / 20), axis=0), np.sum(x**3)


def test_results_have_the_same_bits_on_any_number_of_threads(monkeypatch):
    results = set()
    for threads in "1", "2", "5":
        monkeypatch.setenv("GLASSGRAD_THREADS", threads)
        compiled = gg.jit(work)
        results |= {b"".join(part.tobytes() for part in compiled(X)) for _ in range(20)}
    assert len(results) == 1


@pytest.mark.parametrize(
    ("allowed", "variables", "expected"),
    [
        (16, {}, 16),
        (3, {}, 3),
        (3, {"GLASSGRAD_THREADS": "5", "OMP_NUM_THREADS": "1"}, 5),
        (16, {"OMP_NUM_THREADS": "4,2"}, 4),
        (16, {"MPI_LOCALNRANKS": "4"}, 4),
        (2, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 2),
        (16, {"SLURM_STEP_TASKS_PER_NODE": "32(x2),3"}, 1),
    ],
)
def test_a_process_takes_its_share_of_the_cores(monkeypatch, allowed, variables, expected):
    for name in ("GLASSGRAD_THREADS", "OMP_NUM_THREADS", *_LOCAL_RANKS):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(allowed), raising=False)
    assert thread_count() == expected


@pytest.mark.parametrize("name", ["GLASSGRAD_THREADS", "GLASSGRAD_CPU"])
def test_a_bad_setting_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "many")
    with pytest.raises(ValueError, match=f"{name} is 'many'"):
        gg.jit(work)(X)


def test_python_threads_run_during_a_call():
    compiled, started, ran = gg.jit(work), threading.Event(), []
    compiled(X)
    other = threading.Thread(target=lambda: ran.append(started.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # So the other thread gets the GIL only if the call gives it up.
    try:
        started.set()
        for _ in range(2000):
            if ran:
                break
            compiled(X)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_call_allocates_only_its_results_and_keeps_nothing():
    compiled = gg.jit(work)
    compiled(X)
    tracemalloc.start()
    try:
        for _ in range(100):
            compiled(X)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 500
    assert peak < 4 * len(X) + 1000


WORKERS = """
import os, time
import numpy as np, glassgrad as gg

def states():
    tasks = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
    return [open(f"/proc/self/task/{task}/stat").read().split()[2] for task in tasks]

f, x = gg.jit(lambda x: np.sum(x * x)), np.ones(1_000_000)
assert f(x) == 1_000_000
while states() != ["S", "S"]:  # both workers go to sleep
    time.sleep(0.01)
if os.fork() == 0:
    os._exit(not (f(2 * x) == 4_000_000 and len(states()) == 2 and gg.jit(np.max)(x) == 1))
assert os.wait()[1] == 0 and f(3 * x) == 9_000_000
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_sleep_when_idle_and_start_again_after_a_fork():
    settings = {"GLASSGRAD_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, "-c", WORKERS], env=os.environ | settings, check=True, timeout=60
    )
