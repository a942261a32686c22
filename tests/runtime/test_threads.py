import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from runtime.programs import chain, scale_kernel

from glassgrad.compiler.runtime.threads import thread_count

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("parts", [2, 3, 7, 60])
def test_every_part_runs_once_with_a_workspace_of_its_own(threads, parts, monkeypatch):
    monkeypatch.setenv("GLASSGRAD_THREADS", str(threads))
    n = 420 * 50
    program, x = chain(n, *[scale_kernel(n, parts=parts)] * 3), np.arange(float(n))
    for shift in range(20):
        np.testing.assert_array_equal(program.run(x + shift)[0], 8 * (x + shift))
    for position in (0, n // 2, n - 1):
        assert program.run(np.where(x == position, -1, x)) is None
    np.testing.assert_array_equal(program.run(x)[0], 8 * x)


@pytest.mark.parametrize(
    ("settings", "allowed", "expected"),
    [
        ({}, 16, 16),
        ({}, 3, 3),
        ({"GLASSGRAD_THREADS": " 5 ", "OMP_NUM_THREADS": "1"}, 3, 5),
        ({"OMP_NUM_THREADS": "2,1"}, 16, 2),
        ({"MPI_LOCALNRANKS": "4"}, 16, 4),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 4, 4),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 1, 1),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2),3"}, 16, 2),
        ({"MPI_LOCALNRANKS": "40"}, 16, 1),
    ],
)
def test_the_number_of_threads_on_sixteen_cores(settings, allowed, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", settings)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(allowed), raising=False)
    assert thread_count() == expected


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5", "100000"])
def test_a_bad_setting_is_named(setting, monkeypatch):
    monkeypatch.setenv("GLASSGRAD_THREADS", setting)
    with pytest.raises(ValueError, match=r"GLASSGRAD_THREADS.*whole number"):
        thread_count()


def run_with_workers(script):
    setup = """
        import os, time
        import numpy as np
        from runtime.programs import chain, scale_kernel
        def tasks():
            return set(os.listdir("/proc/self/task"))
        x = np.arange(60000.0)
        program = chain(60000, scale_kernel(60000, parts=6))
        before = tasks()
        assert np.array_equal(program.run(x)[0], 2 * x)
        workers = tasks() - before
        assert len(workers) == 2
    """
    settings = {"GLASSGRAD_THREADS": "3", "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", textwrap.dedent(setup) + textwrap.dedent(script)]
    subprocess.run(command, env=os.environ | settings, check=True, timeout=60)


@linux
def test_idle_workers_sleep_and_wake_again():
    run_with_workers("""
        def status(field):
            texts = [open(f"/proc/self/task/{worker}/status").read() for worker in workers]
            return [text.split(field + ":")[1].split()[0] for text in texts]
        def switches_once_asleep():
            while status("State") != ["S", "S"]:
                time.sleep(0.01)
            return status("\\nvoluntary_ctxt_switches")
        asleep = switches_once_asleep()
        time.sleep(0.2)
        assert switches_once_asleep() == asleep
        assert np.array_equal(program.run(x)[0], 2 * x)
        assert switches_once_asleep() != asleep
    """)


@linux
def test_a_forked_child_starts_workers_of_its_own_and_can_compile():
    run_with_workers("""
        if os.fork() == 0:
            before = tasks()
            good = np.array_equal(program.run(x)[0], 2 * x) and len(tasks() - before) == 2
            fresh = chain(60000, scale_kernel(60000, 11.0, parts=6))
            os._exit(0 if good and np.array_equal(fresh.run(x)[0], 11 * x) else 1)
        assert os.wait()[1] == 0
        assert np.array_equal(program.run(x)[0], 2 * x)
    """)
