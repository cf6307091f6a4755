"""Prints the milliseconds of each workload's step in PyTorch on a GPU, eager and as a CUDA graph: a line of JSON each.

Each is the faster of the memory layouts, with fused Adam and cuDNN timing its own algorithms, which unlike
posta's need not be deterministic. Arguments such as mlp:False name the workloads and TF32 settings to leave out.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch_workloads import WORKLOADS, Sizes, Workload, annealed_loss

Action = Callable[[], object]


def milliseconds_for(action: Action, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        action()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def milliseconds_a_call(action: Action) -> float:
    """In groups of at least 20 ms, as `bench` times a GPU."""
    milliseconds_for(action, 3)
    calls = 1
    while milliseconds_for(action, calls) < 20:
        calls *= 2
    return statistics.median(milliseconds_for(action, calls) for _ in range(9)) / calls


def eager_step(workload: Workload) -> Action:
    moved = Workload(workload.network.cuda(), workload.inputs.cuda(), workload.targets.cuda())
    adam = torch.optim.Adam(moved.network.parameters(), fused=True, capturable=True)

    def step() -> None:
        adam.zero_grad()
        torch.autograd.backward(annealed_loss(moved))
        adam.step()

    return step


def time_captured(workload: Workload) -> float:
    step = eager_step(workload)
    # PyTorch asks for a warm-up on a side stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        milliseconds_for(step, 3)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return milliseconds_a_call(graph.replay)


def main() -> None:
    print(f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}", flush=True)
    torch.backends.cudnn.benchmark = True
    for tf32 in (False, True):
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        for name, layouts in WORKLOADS.items():
            if f"{name}:{tf32}" in sys.argv:
                continue
            eager = min(milliseconds_a_call(eager_step(make(Sizes()))) for make in layouts.values())
            graph = min(time_captured(make(Sizes())) for make in layouts.values())
            print(json.dumps({"name": name, "tf32": tf32, "eager": eager, "graph": graph}), flush=True)


if __name__ == "__main__":
    main()
