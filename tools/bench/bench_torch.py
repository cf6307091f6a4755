"""Measures posta's `bench` and the same workloads in its peers, alternately, and prints Markdown tables.

Steps are set beside PyTorch and JAX, and predictions beside PyTorch, ONNX Runtime and OpenVINO. PyTorch is at its best:
the fastest of eager, channels-last and torch.compile, with fused Adam and denormals flushed. Each side's time is the
median of its best round.
"""

import argparse
import json
import re
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from peers import KNOWN, PEERS, prepare, time_each, worker
from torch.utils.flop_counter import FlopCounterMode
from torch_workloads import LAYERS, WORKLOADS, Sizes, Workload, training_step

# Shapes beside the benchmark's own.
NEIGHBOURS = [*(Sizes(channels=n) for n in (24, 48, 100)), Sizes(side=37), Sizes(side=50), Sizes(batch=1)]


@dataclass
class Comparison:
    ours: float
    theirs: dict[str, float]

    def ratio(self) -> float:
        return min(self.theirs.values()) / self.ours

    def cells(self, peers: list[str]) -> list[str]:
        times = [self.ours] + [min(ms for form, ms in self.theirs.items() if form.startswith(peer)) for peer in peers]
        return [*(f"{ms:.3g}" for ms in times), min(self.theirs, key=self.theirs.__getitem__), f"{self.ratio():.2f}"]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def torch_megabytes(name: str, layout: str) -> float:
    """For a fresh process. Its idle state includes what PyTorch loads for its first step of any model."""
    training_step(Workload(torch.nn.Linear(1, 2), torch.zeros(1, 1), torch.zeros(1, 1)), compiled=False)()
    idle = peak_megabytes()
    step = training_step(KNOWN[name][layout](Sizes()), compiled=False)
    for _ in range(5):
        step()
    return peak_megabytes() - idle


def gigaflops(measure: str, name: str) -> float:
    """Of the products and convolutions, counted as if computed directly."""
    workload = KNOWN[name][""](Sizes())
    with FlopCounterMode(display=False) as counter:
        training_step(workload, compiled=False)() if measure == "step" else workload.network(workload.inputs)
    return float(counter.get_total_flops()) / 1e9


class Report:
    """A method for each table."""

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.names: list[str] = flags.workloads or list(WORKLOADS)
        self.workers = {threads: worker(threads) for threads in {1, *flags.threads}}

    def peers(self, measure: str) -> list[str]:
        able = PEERS[:2] if measure == "step" else [PEERS[0], *PEERS[2:]]
        # Only PyTorch has twins of the single layers.
        able = able[:1] if set(self.names) & set(LAYERS) else able
        return [peer for peer in able if peer in self.flags.peers] or able[:1]

    def posta(self, measure: str, name: str = "", threads: int = 1, sizes: Sizes | None = None) -> float:
        options = {"measure": measure, "threads": threads, "seconds": self.flags.seconds, **asdict(sizes or Sizes())}
        command = [self.flags.bench, *name.split(), "--json", *(f"--{k}={v}" for k, v in options.items() if v)]
        # From the worker, it has the same cores as the peers.
        printed = self.workers[threads].submit(subprocess.check_output, command).result()
        return float(json.loads(printed)[name or measure])

    def compare(self, measure: str, name: str, threads: int, sizes: Sizes, compile_too: bool = True) -> Comparison:
        peers, compile_too = self.workers[threads], compile_too and not self.flags.no_compile
        peers.submit(prepare, self.peers(measure), measure == "step", name, sizes, compile_too).result()
        ours, theirs = [], []
        for _ in range(self.flags.rounds):
            ours.append(self.posta(measure, "" if measure == "row" else name, threads, sizes))
            theirs.append(peers.submit(time_each, self.flags.seconds).result())
        return Comparison(min(ours), {form: min(times[form] for times in theirs) for form in theirs[0]})

    def times(self, measure: str) -> None:
        # A busy neighbour can halve the peak for a while, so it is sampled throughout.
        peak = 0.0
        rows = []
        for name in self.names:
            for threads in self.flags.threads:
                rows.append((name, threads, self.compare(measure, name, threads, Sizes())))
                peak = max(peak, self.posta("peak"))
        peers = self.peers(measure)
        titles = [f"{side}, ms" for side in ["posta", *peers]]
        print_heading(measure.title(), "Threads", *titles, "Fastest", "Ratio", f"Share of {peak:.0f} GFLOP/s a core")
        for name, threads, times in rows:
            gigaflops_a_core = 1e3 * gigaflops(measure, name) / times.ours / threads
            print_row(f"`{name}`", threads, *times.cells(peers), f"{gigaflops_a_core / peak:.0%}")

    def step(self) -> None:
        self.times("step")

    def forward(self) -> None:
        self.times("forward")
        if "mlp" in self.names:
            times = self.compare("row", "mlp", 1, Sizes(batch=1))
            print_row("One row, saved `mlp`", 1, *times.cells(self.peers("row")), "")

    def memory(self) -> None:
        print_heading("Peak memory", "posta, MB", "PyTorch, MB")
        threads = max(self.flags.threads)
        for name in self.names:
            theirs = []
            for layout in KNOWN[name]:
                with worker(threads) as fresh:
                    theirs.append(fresh.submit(torch_megabytes, name, layout).result())
            print_row(f"`{name}`", f"{self.posta('memory', name, threads):.3g}", f"{min(theirs):.3g}")

    def shapes(self) -> None:
        titles = [f"{key} {value}" for sizes in NEIGHBOURS for key, value in asdict(sizes).items() if value]
        for measure in ("step", "forward"):
            print_heading(f"{measure.title()}: ratio with", "Threads", *titles, "Time for 10 times the batch")
            for name in self.names:
                batch = len(KNOWN[name][""](Sizes()).targets)
                for threads in self.flags.threads:
                    pairs = [self.compare(measure, name, threads, one, self.flags.compile_shapes) for one in NEIGHBOURS]
                    one, ten = (self.posta(measure, name, threads, Sizes(batch=n * batch)) for n in (1, 10))
                    print_row(f"`{name}`", threads, *(f"{pair.ratio():.1f}" for pair in pairs), f"{ten / one:.1f}")


def main() -> None:
    tables = ["step", "forward", "memory", "shapes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"default: {', '.join(WORKLOADS)}; also {', '.join(LAYERS)}"
    )
    parser.add_argument("--tables", nargs="+", choices=tables, default=["step"])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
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

    print(f"PyTorch {torch.__version__}, using {torch.backends.cpu.get_cpu_capability()}")
    report = Report(flags)
    for table in flags.tables:
        getattr(report, table)()


if __name__ == "__main__":
    main()
