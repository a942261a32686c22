import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).with_name("ranks.py")


def two_ranks(*arguments):
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    command = [launcher, "-n", "2", sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=90, input="")


@pytest.fixture(scope="module")
def results():
    job = two_ranks(SCRIPT, "results")
    assert job.returncode == 0, job.stderr
    return json.loads(job.stdout)


def test_uneven_shards_sum_to_the_whole(results):
    x = np.random.default_rng(0).normal(size=(11, 2))
    errors = x @ [-1.5, 1.25] + 1
    expected = [errors @ errors, *(2 * errors @ x), 2 * errors.sum()]
    for rank, found in enumerate(results):
        np.testing.assert_allclose(found["sum"], expected, rtol=1e-6)
        assert found["dtype"] == "float32"
        assert found["aux"] == [[18, rank], 12]


def test_fit_on_two_ranks_matches_one_process(results):
    for found in results:
        np.testing.assert_allclose(found["together"], found["alone"], rtol=1e-11)


def test_every_rank_hears_of_a_mistake(results):
    assert [found["failure"] for found in results] == [
        "division by zero",
        "MPI rank 0 raised an error.",
    ]
    for found in results:
        assert "different shapes" in found["shapes"]
        assert "different data" in found["other data"]
        assert "outermost" in found["inside jit"]


@pytest.mark.parametrize(("how", "message"), [("raise", "disk is gone"), ("exit", "exited early")])
def test_a_failing_rank_ends_the_job(how, message):
    job = two_ranks(SCRIPT, how)
    assert job.returncode != 0
    assert message in job.stderr
