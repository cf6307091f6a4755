"""Times posta's `bench` and the same workloads in PyTorch, alternately, and prints the ratios.

PyTorch is at its best: the fastest of eager, channels-last and torch.compile, with fused Adam and
denormals flushed. Each side's figure is the median step of its best round.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

Step = Callable[[], None]


@dataclass
class Workload:
    """A network whose output has means and then raw scales along axis 1, and one batch for it."""

    network: nn.Module
    inputs: Tensor
    targets: Tensor


class Residual(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.relu(self.layer(x))


def mlp() -> Workload:
    network = nn.Sequential(nn.Linear(13, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    return Workload(network, torch.randn(32, 13), torch.randn(32, 1))


def cnn1d() -> Workload:
    blocks = [Residual(nn.Conv1d(64, 64, 3, padding=d, dilation=d)) for d in (1, 2, 4, 8, 1, 2)]
    network = nn.Sequential(nn.Conv1d(3, 64, 5, padding=2), *blocks, nn.Conv1d(64, 6, 1))
    return Workload(network, torch.randn(32, 3, 128), torch.randn(32, 3, 128))


def cnn1d_channels_last() -> Workload:
    """PyTorch has channels-last only for images, so the series is an image of height 1."""
    blocks = [Residual(nn.Conv2d(64, 64, (1, 3), padding=(0, d), dilation=(1, d))) for d in (1, 2, 4, 8, 1, 2)]
    network = nn.Sequential(nn.Conv2d(3, 64, (1, 5), padding=(0, 2)), *blocks, nn.Conv2d(64, 6, 1))
    for parameter in network.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    inputs, targets = (torch.randn(32, 3, 1, 128).contiguous(memory_format=torch.channels_last) for _ in range(2))
    return Workload(network, inputs, targets)


WORKLOADS: dict[str, dict[str, Callable[[], Workload]]] = {
    "mlp": {"default": mlp},
    "cnn1d": {"default": cnn1d, "channels-last": cnn1d_channels_last},
}


def training_step(workload: Workload, compiled: bool) -> Step:
    adam = torch.optim.Adam(workload.network.parameters(), fused=True)

    def annealed_loss() -> Tensor:
        mean, raw_scale = workload.network(workload.inputs).chunk(2, dim=1)
        sigma = nn.functional.softplus(raw_scale) + 1e-3
        residual = mean - workload.targets
        nll = torch.log(sigma) + 0.5 * (residual / sigma) ** 2
        return torch.mean(nll + residual**2 + (sigma - residual.abs()) ** 2)

    loss = torch.compile(annealed_loss, dynamic=False) if compiled else annealed_loss

    def step() -> None:
        adam.zero_grad()
        torch.autograd.backward(loss())
        adam.step()

    return step


def torch_steps(name: str, try_compile: bool) -> Iterator[tuple[str, Step]]:
    for layout, make in WORKLOADS[name].items():
        for compiled in (False, True) if try_compile else (False,):
            step = training_step(make(), compiled)
            for _ in range(5):
                step()
            yield f"{'compiled' if compiled else 'eager'}, {layout} layout", step


def milliseconds_a_step(step: Step, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times) < 5:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def posta_milliseconds(bench: Path, name: str, threads: int, seconds: float) -> float:
    command = [str(bench), name, "--threads", str(threads), "--seconds", str(seconds), "--json"]
    return float(json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"default: {', '.join(WORKLOADS)}")
    parser.add_argument("--bench", type=Path, default=Path(__file__).parents[2] / "build/bin/bench")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each side in each round")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    flags = parser.parse_args()
    if unknown := set(flags.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {', '.join(sorted(unknown))}")
    if not flags.bench.exists():
        parser.error(f"{flags.bench} does not exist; tools/run bench builds it")

    torch.set_flush_denormal(True)
    print(f"| Workload | Threads | posta, ms | PyTorch {torch.__version__}, ms | PyTorch's best form | Ratio |")
    print("|---|---|---|---|---|---|")
    for name in flags.workloads or WORKLOADS:
        for threads in flags.threads:
            torch.set_num_threads(threads)
            torch.compiler.reset()
            steps = list(torch_steps(name, not flags.no_compile))
            ours, theirs = [], []
            for _ in range(flags.rounds):
                ours.append(posta_milliseconds(flags.bench, name, threads, flags.seconds))
                theirs += [(milliseconds_a_step(step, flags.seconds), form) for form, step in steps]
            best, form = min(theirs)
            print(
                f"| `{name}` | {threads} | {min(ours):.3g} | {best:.3g} | {form} | {best / min(ours):.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
