"""How many threads this process should use."""

from __future__ import annotations

import os

MOST_THREADS = 256

# How launchers tell a rank the number of ranks on its machine: Open MPI, MPICH and Intel MPI,
# MVAPICH, and Slurm (as "4" or "4(x2),3").
_LOCAL_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
)


def thread_count() -> int:
    """`GLASSGRAD_THREADS`, or else this process's fair share of the cores it may run on."""
    chosen = os.environ.get("GLASSGRAD_THREADS", "").strip()
    if chosen:
        if not chosen.isdecimal() or not 1 <= int(chosen) <= MOST_THREADS:
            raise ValueError(
                f"GLASSGRAD_THREADS is {chosen!r}. Set it to a whole number "
                f"from 1 to {MOST_THREADS}, or unset it to use every core."
            )
        return int(chosen)
    cores = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    # Ranks that the launcher bound to cores of their own have been given their share already.
    share = min(allowed, cores // _first_number(_LOCAL_RANKS, 1))
    return max(1, min(share, _first_number(("OMP_NUM_THREADS",), share), MOST_THREADS))


def _first_number(variables: tuple[str, ...], default: int) -> int:
    for variable in variables:
        text = os.environ.get(variable, "").split("(")[0].split(",")[0].strip()
        if text.isdecimal() and int(text) > 0:
            return int(text)
    return default
