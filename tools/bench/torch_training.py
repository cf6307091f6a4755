"""Trains a twin in PyTorch by the Gaussian NLL, on the batches that a task wrote."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch_networks import Twin

# Inputs, targets and any mask.
Batch = tuple[Tensor, Tensor, Tensor | None]


@dataclass(frozen=True)
class Tuning:
    optimizer: str
    lr: float
    betas: tuple[float, float] = (0.9, 0.999)
    clips: bool = True


def read_batches(path: Path) -> list[Batch]:
    file = {name: values.clone() for name, values in load_file(path).items()}
    count = sum(name.endswith(".inputs") for name in file)
    return [(file[f"{i}.inputs"], file[f"{i}.targets"], file.get(f"{i}.mask")) for i in range(count)]


def kept(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values[(mask != 0).expand_as(values)]


def validation_error(twin: Twin, batches: list[Batch]) -> float:
    twin.training = False
    with torch.inference_mode():
        offset, scale = twin.units["target"]
        errors = [kept(twin(inputs)[0] * scale + offset - targets, mask).flatten() for inputs, targets, mask in batches]
    twin.training = True
    return torch.cat(errors).abs().mean().item()


def as_matrix(weight: Tensor) -> Tensor:
    """A view, for PyTorch's Muon takes only matrices."""
    return (weight.permute(0, 2, 3, 1) if weight.dim() == 4 else weight).flatten(1)


def stepper(twin: Twin, tuning: Tuning) -> Callable[[Tensor, float], None]:
    """Takes a step down a loss, at a share of the peak rate."""
    hidden: list[Tensor] = []
    others: list[Tensor] = []
    for name, weight in twin.parameters.items():
        is_hidden = weight.dim() > 1 and len(weight) > 1 and not name.startswith(("embedding", "head"))
        (hidden if is_hidden and tuning.optimizer == "Muon" else others).append(weight)
    matrices = [as_matrix(weight.detach()) for weight in hidden]
    decay = float(twin.settings["posta.options.weight_decay"])
    adam = torch.optim.AdamW(others, betas=tuning.betas, weight_decay=decay, fused=True)
    optimizers: list[torch.optim.Optimizer] = [adam]
    if matrices:
        optimizers.append(torch.optim.Muon(matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw"))

    def step(loss: Tensor, share: float) -> None:
        for weight in twin.parameters.values():
            weight.grad = None
        torch.autograd.backward(loss)
        if tuning.clips:
            torch.nn.utils.clip_grad_norm_(twin.parameters.values(), 1, foreach=True)
        for matrix, weight in zip(matrices, hidden, strict=True):
            matrix.grad = None if weight.grad is None else as_matrix(weight.grad)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = share * tuning.lr
            optimizer.step()

    return step


def train(start: Path, written: Path, tuning: Tuning, epochs: int) -> tuple[float, float]:
    """The seconds, which leave out reading the batches, and the lowest validation error of any epoch."""
    torch.manual_seed(0)
    twin = Twin(start)
    step = stepper(twin, tuning)
    warmup = int(twin.settings["posta.options.warmup_steps"])
    validation = read_batches(written / "validation.safetensors")
    seconds, lowest = 0.0, math.inf
    for epoch in range(epochs):
        batches = read_batches(written / f"epoch{epoch + 1}.safetensors")
        began = time.perf_counter()
        for number, (inputs, targets, mask) in enumerate(batches, epoch * len(batches)):
            mean, sigma = twin(inputs)
            losses = sigma.log() + 0.5 * ((mean - twin.standardized("target", targets)) / sigma).square()
            progress = (number - warmup) / max(epochs * len(batches) - warmup, 1)
            share = (number + 1) / warmup if number < warmup else (1 + math.cos(math.pi * progress)) / 2
            step(kept(losses, mask).mean(), share)
        lowest = min(lowest, validation_error(twin, validation))
        seconds += time.perf_counter() - began
    return seconds, lowest
