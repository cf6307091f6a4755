"""Measures posta's `bench` and the same workloads in PyTorch, alternately, and prints Markdown tables.

PyTorch is at its best: the fastest of eager, channels-last and torch.compile, with fused Adam and
denormals flushed. Each side's time is the median of its best round.
"""

import argparse
import json
import multiprocessing
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode
from torch_workloads import LAYERS, WORKLOADS, Sizes, Workload, forward_pass, training_step

Action = Callable[[], object]
KNOWN = WORKLOADS | LAYERS

# Shapes beside the benchmark's own.
NEIGHBOURS = [*(Sizes(channels=n) for n in (24, 48, 100)), Sizes(side=37), Sizes(side=50), Sizes(batch=1)]


@dataclass
class Comparison:
    ours: float
    theirs: float
    form: str

    def cells(self) -> list[str]:
        return [f"{self.ours:.3g}", f"{self.theirs:.3g}", self.form, f"{self.theirs / self.ours:.2f}"]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def milliseconds_a_call(action: Action, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times) < 3:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def torch_megabytes(name: str, layout: str, threads: int) -> float:
    """For a fresh process. Its idle state includes what PyTorch loads for its first step of any model."""
    torch.set_num_threads(threads)
    training_step(Workload(torch.nn.Linear(1, 2), torch.zeros(1, 1), torch.zeros(1, 1)), compiled=False)()
    idle = peak_megabytes()
    step = training_step(KNOWN[name][layout](Sizes()), compiled=False)
    for _ in range(5):
        step()
    return peak_megabytes() - idle


def gigaflops_a_step(name: str) -> float:
    """Of the products and convolutions, counted as if computed directly."""
    with FlopCounterMode(display=False) as counter:
        training_step(KNOWN[name][""](Sizes()), compiled=False)()
    return float(counter.get_total_flops()) / 1e9


class Report:
    """A method for each table."""

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.names: list[str] = flags.workloads or list(WORKLOADS)

    def posta(self, measure: str, name: str = "", threads: int = 1, sizes: Sizes | None = None) -> float:
        options = {"measure": measure, "threads": threads, "seconds": self.flags.seconds, **asdict(sizes or Sizes())}
        command = [self.flags.bench, *name.split(), "--json", *(f"--{k}={v}" for k, v in options.items() if v)]
        return float(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)[name or measure])

    def compare(self, measure: str, name: str, threads: int, sizes: Sizes, compile_too: bool = True) -> Comparison:
        torch.set_num_threads(threads)
        torch.compiler.reset()
        make_action = training_step if measure == "step" else forward_pass
        forms: dict[str, Action] = {}
        for layout, make in KNOWN[name].items():
            for compiled in (False, True) if compile_too and not self.flags.no_compile else (False,):
                action = make_action(make(sizes), compiled)
                action()
                forms[", ".join(filter(None, ["compiled" if compiled else "eager", layout]))] = action
        ours, theirs = [], []
        for _ in range(self.flags.rounds):
            ours.append(self.posta(measure, "" if measure == "row" else name, threads, sizes))
            theirs += [(milliseconds_a_call(action, self.flags.seconds), form) for form, action in forms.items()]
        return Comparison(min(ours), *min(theirs))

    def step(self) -> None:
        # A busy neighbour can halve the peak for a while, so it is sampled throughout.
        peak = 0.0
        rows = []
        for name in self.names:
            for threads in self.flags.threads:
                rows.append((name, threads, self.compare("step", name, threads, Sizes())))
                peak = max(peak, self.posta("peak"))
        share = f"Share of {peak:.0f} GFLOP/s a core"
        print_heading("Step", "Threads", "posta, ms", "PyTorch, ms", "PyTorch's best form", "Ratio", share)
        for name, threads, times in rows:
            gigaflops_a_core = 1e3 * gigaflops_a_step(name) / times.ours / threads
            print_row(f"`{name}`", threads, *times.cells(), f"{gigaflops_a_core / peak:.0%}")

    def forward(self) -> None:
        print_heading("Forward", "Threads", "posta, ms", "PyTorch, ms", "PyTorch's best form", "Ratio")
        for name in self.names:
            for threads in self.flags.threads:
                print_row(f"`{name}`", threads, *self.compare("forward", name, threads, Sizes()).cells())
        if "mlp" in self.names:
            print_row("One row, saved `mlp`", 1, *self.compare("row", "mlp", 1, Sizes(batch=1)).cells())

    def memory(self) -> None:
        print_heading("Peak memory", "posta, MB", "PyTorch, MB")
        threads = max(self.flags.threads)
        for name in self.names:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
                theirs = min(fresh.submit(torch_megabytes, name, layout, threads).result() for layout in KNOWN[name])
            print_row(f"`{name}`", f"{self.posta('memory', name, threads):.3g}", f"{theirs:.3g}")

    def shapes(self) -> None:
        titles = [f"{key} {value}" for sizes in NEIGHBOURS for key, value in asdict(sizes).items() if value]
        print_heading("Ratio with", "Threads", *titles, "Time for 10 times the batch")
        for name in self.names:
            batch = len(KNOWN[name][""](Sizes()).targets)
            for threads in self.flags.threads:
                pairs = [self.compare("step", name, threads, sizes, self.flags.compile_shapes) for sizes in NEIGHBOURS]
                one, ten = (self.posta("step", name, threads, Sizes(batch=n * batch)) for n in (1, 10))
                print_row(f"`{name}`", threads, *(f"{p.theirs / p.ours:.1f}" for p in pairs), f"{ten / one:.1f}")


def main() -> None:
    tables = ["step", "forward", "memory", "shapes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"default: {', '.join(WORKLOADS)}; also {', '.join(LAYERS)}"
    )
    parser.add_argument("--tables", nargs="+", choices=tables, default=["step"])
    parser.add_argument("--bench", type=Path, default=Path(__file__).parents[2] / "build/bin/bench")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each side in each round")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--compile-shapes", action="store_true", help="try torch.compile in the table of shapes too")
    flags = parser.parse_args()
    if unknown := set(flags.workloads) - set(KNOWN):
        parser.error(f"unknown workload {', '.join(sorted(unknown))}")
    if not flags.bench.exists():
        parser.error(f"{flags.bench} does not exist; tools/run bench builds it")

    torch.set_flush_denormal(True)
    print(f"PyTorch {torch.__version__}, using {torch.backends.cpu.get_cpu_capability()}")
    report = Report(flags)
    for table in flags.tables:
        getattr(report, table)()


if __name__ == "__main__":
    main()
