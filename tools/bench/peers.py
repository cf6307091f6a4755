"""Each peer's forms of a workload, timed in a process that has only the cores it is meant to use."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import runtimes
import torch
from torch_workloads import LAYERS, WORKLOADS, Sizes, forward_pass, training_step

Action = Callable[[], object]
KNOWN = WORKLOADS | LAYERS
PEERS = ["PyTorch", "JAX", "ONNX Runtime", "OpenVINO"]

# The worker's present forms by name, each with the steps or passes that one call takes.
prepared: dict[str, tuple[Action, int]] = {}


def milliseconds_a_call(action: Action, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times) < 3:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def confine(threads: int) -> None:
    # JAX has no other way to limit its threads.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)


def worker(threads: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), confine, (threads,))


def forms_of(peer: str, trains: bool, name: str, sizes: Sizes, compile_too: bool) -> Iterator[tuple[str, Action, int]]:
    if peer == "PyTorch":
        for layout, make in KNOWN[name].items():
            for compiled in (False, True) if compile_too else (False,):
                action = (training_step if trains else forward_pass)(make(sizes), compiled)
                yield ", ".join(filter(None, [peer, "compiled" * compiled, layout])), action, 1
    elif peer == "JAX" and trains and name in WORKLOADS:
        from jax_workloads import training_steps

        # Python's call would outweigh a step of the mlp.
        count = 1000 if name == "mlp" else 1
        yield peer, training_steps(KNOWN[name][""](sizes), count), count
    elif peer != "JAX" and not trains and name in WORKLOADS:
        runtime = runtimes.openvino if peer == "OpenVINO" else runtimes.onnx_runtime
        for make in KNOWN[name].values() if name == "cnn1d" else [KNOWN[name][""]]:
            workload = make(sizes)
            workload.inputs = workload.inputs.contiguous()
            as_image = ", as an image" * (name == "cnn1d" and workload.inputs.dim() == 4)
            yield peer + as_image, runtime(workload, torch.get_num_threads()), 1


def prepare(peers: list[str], trains: bool, name: str, sizes: Sizes, compile_too: bool) -> None:
    torch.compiler.reset()
    prepared.clear()
    for peer in peers:
        for form, action, count in forms_of(peer, trains, name, sizes, compile_too):
            action()
            prepared[form] = action, count


def time_each(seconds: float) -> dict[str, float]:
    times = {}
    for form, (action, count) in prepared.items():
        times[form] = milliseconds_a_call(action, seconds) / count
        # Its threads spin for a while, and would slow whatever is timed next.
        time.sleep(0.1 * (torch.get_num_threads() > 1))
    return times
