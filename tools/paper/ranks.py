"""What lets several copies of this tool, started by mpirun or srun, share the runs in one folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tasks import UserError


def launcher_says(*names: str, otherwise: int) -> int:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), otherwise)


RANK = launcher_says("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", otherwise=0)
LOCAL_RANK = launcher_says("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID", otherwise=0)
LOCAL_RANKS = launcher_says("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", otherwise=1)
IS_LAUNCHED = any(name in os.environ for name in ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"))


def count_cores() -> int:
    """This rank's share of those that it may use, which on a cluster are fewer than the node's."""
    cores = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return max(min(allowed, cores // LOCAL_RANKS), 1)


def environment_of_a_run(device: str) -> dict[str, str]:
    """A run is one process on this rank's GPU, and must not take itself for a rank."""
    environment = os.environ | {"POSTA_NO_MPI": "1"}
    if device == "cuda" and IS_LAUNCHED:
        visible = environment.get("CUDA_VISIBLE_DEVICES", str(LOCAL_RANK)).split(",")
        environment["CUDA_VISIBLE_DEVICES"] = visible[LOCAL_RANK % len(visible)]
    return environment


def lock(file: TextIO, *, wait: bool) -> bool:
    """Whether it got the lock, which lasts while any process has this file open, and so outlives no crash."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if IS_LAUNCHED:
            raise UserError(f"{file.name}: ranks need a file system with locks ({error.strerror})") from error
    return True


@contextmanager
def one_at_a_time(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as file:
        lock(file, wait=True)
        yield
