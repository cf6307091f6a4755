"""The twins in PyTorch of the workloads in workloads.hpp and layers.hpp."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Sizes:
    """What to change of a workload's own sizes."""

    channels: int | None = None
    side: int | None = None
    batch: int | None = None


@dataclass
class Workload:
    """A network whose output has means and then raw scales along axis 1, and one batch for it."""

    network: nn.Module
    inputs: Tensor
    targets: Tensor


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def conv3x3(channels: int, out: int, bias: bool = True) -> nn.Module:
    return nn.Conv2d(channels, out, 3, padding=1, bias=bias)


def mlp(sizes: Sizes) -> Workload:
    width, batch = sizes.channels or 64, sizes.batch or 32
    network = nn.Sequential(nn.Linear(13, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))
    return Workload(network, torch.randn(batch, 13), torch.randn(batch, 1))


def cnn1d(sizes: Sizes, as_image: bool = False) -> Workload:
    """PyTorch has channels-last only for images, so the series can be an image of height 1."""

    def conv(channels: int, out: int, taps: int, dilation: int = 1) -> nn.Module:
        padding = dilation * (taps // 2)
        if as_image:
            return nn.Conv2d(channels, out, (1, taps), padding=(0, padding), dilation=(1, dilation))
        return nn.Conv1d(channels, out, taps, padding=padding, dilation=dilation)

    width = sizes.channels or 64
    blocks = [Residual(conv(width, width, 3, d), nn.ReLU(inplace=True)) for d in (1, 2, 4, 8, 1, 2)]
    shape = (sizes.batch or 32, 3, *([1] if as_image else []), sizes.side or 128)
    return Workload(
        nn.Sequential(conv(3, width, 5), *blocks, conv(width, 6, 1)), torch.randn(shape), torch.randn(shape)
    )


class GraphNetwork(nn.Module):
    def __init__(self, molecules: int, atoms: int, width: int) -> None:
        super().__init__()
        pairs = (~torch.eye(atoms, dtype=torch.bool)).nonzero()
        ends = (pairs + atoms * torch.arange(molecules).view(-1, 1, 1)).reshape(-1, 2).T.contiguous()
        self.sources, self.destinations = nn.Buffer(ends[0].clone()), nn.Buffer(ends[1].clone())
        self.segments = nn.Buffer(torch.arange(molecules).repeat_interleave(atoms))
        self.kinds = nn.Buffer(torch.randint(10, (molecules * atoms,)))
        self.molecules = molecules

        def two_layers(features: int) -> nn.Module:
            return nn.Sequential(nn.Linear(features, width), nn.SiLU(), nn.Linear(width, width))

        self.embedding = nn.Embedding(10, width)
        self.filters = nn.ModuleList(two_layers(32) for _ in range(3))
        self.sends = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.updates = nn.ModuleList(two_layers(width) for _ in range(3))
        self.head = nn.Linear(width, 2)

    def forward(self, edges: Tensor) -> Tensor:
        h = self.embedding(self.kinds)
        for filter_, send, update in zip(self.filters, self.sends, self.updates, strict=True):
            messages = send(h).index_select(0, self.sources) * filter_(edges)
            h = h + update(torch.zeros_like(h).index_add_(0, self.destinations, messages))
        return h.new_zeros(self.molecules, 2).index_add_(0, self.segments, self.head(h))


def gnn(sizes: Sizes) -> Workload:
    batch = sizes.batch or 32
    network = GraphNetwork(batch, sizes.side or 18, sizes.channels or 64)
    return Workload(network, torch.randn(len(network.sources), 32), torch.randn(batch, 1))


def sr(sizes: Sizes) -> Workload:
    width, side, batch = sizes.channels or 64, sizes.side or 32, sizes.batch or 16
    blocks = [Residual(conv3x3(width, width), nn.ReLU(inplace=True), conv3x3(width, width)) for _ in range(8)]
    network = nn.Sequential(conv3x3(3, width), *blocks, conv3x3(width, 96), nn.PixelShuffle(4))
    return Workload(network, torch.randn(batch, 3, side, side), torch.randn(batch, 3, 4 * side, 4 * side))


def double_conv(channels: int, out: int) -> nn.Module:
    halves = (
        [conv3x3(first, out, bias=False), nn.BatchNorm2d(out), nn.ReLU(inplace=True)] for first in (channels, out)
    )
    return nn.Sequential(*(layer for half in halves for layer in half))


class ULevel(nn.Module):
    def __init__(self, channels: int, width: int, below: int) -> None:
        super().__init__()
        self.down = double_conv(channels, width)
        inner = ULevel(width, 2 * width, below - 1) if below > 1 else double_conv(width, 2 * width)
        self.coarse = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * width, width, 2, stride=2))
        self.up = double_conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.down(x)
        coarse = self.coarse(fine)
        if coarse.shape != fine.shape:
            coarse = nn.functional.pad(coarse, (0, 1, 0, 1))
        return self.up(torch.cat([fine, coarse], 1))


def unet(sizes: Sizes) -> Workload:
    width, side = sizes.channels or 16, sizes.side or 128
    shape = (sizes.batch or 4, 1, side, side)
    return Workload(nn.Sequential(ULevel(1, width, 4), nn.Conv2d(width, 2, 1)), torch.randn(shape), torch.randn(shape))


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.GRU | nn.LSTM], width: int) -> None:
        super().__init__()
        self.layers, self.head = kind(8, width, num_layers=2, batch_first=True), nn.Linear(width, 16)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(x)[0]).mT


def recurrent(kind: type[nn.GRU | nn.LSTM], sizes: Sizes) -> Workload:
    shape = (sizes.batch or 32, sizes.side or 64, 8)
    return Workload(Recurrent(kind, sizes.channels or 64), torch.randn(shape), torch.randn(shape).mT)


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.head = nn.Linear(8, width), nn.Linear(width, 16)
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        h = self.first(x)
        return self.head(self.attention(h, h, h, need_weights=False)[0]).mT


def attention(sizes: Sizes) -> Workload:
    shape = (sizes.batch or 16, sizes.side or 128, 8)
    return Workload(SelfAttention(4 * (sizes.channels or 32)), torch.randn(shape), torch.randn(shape).mT)


def grouped(in_group: int, sizes: Sizes) -> Workload:
    groups, side = sizes.channels or 64 // in_group, sizes.side or 32
    width, shape = in_group * groups, (sizes.batch or 16, 3, side, side)
    blocks = (
        nn.Sequential(nn.Conv2d(width, width, 3, padding=1, groups=groups), nn.ReLU(inplace=True)) for _ in range(2)
    )
    return Workload(
        nn.Sequential(nn.Conv2d(3, width, 1), *blocks, nn.Conv2d(width, 6, 1)), torch.randn(shape), torch.randn(shape)
    )


def conv3d(sizes: Sizes) -> Workload:
    def block(channels: int) -> nn.Module:
        return nn.Sequential(nn.Conv3d(channels, width, 3, padding=1), nn.ReLU(inplace=True))

    width, side = sizes.channels or 16, ((sizes.side or 32) + 1) // 2 * 2
    shape = (sizes.batch or 2, 1, side, side, side)
    layers = [block(1), block(width), nn.MaxPool3d(2), block(width), nn.Upsample(scale_factor=2)]
    return Workload(nn.Sequential(*layers, nn.Conv3d(width, 2, 1)), torch.randn(shape), torch.randn(shape))


def channels_last(workload: Workload) -> Workload:
    def convert(tensor: Tensor) -> Tensor:
        # Unlike contiguous(), this also sets the strides of an image with one channel.
        return tensor.to(memory_format=torch.channels_last if tensor.dim() == 4 else torch.channels_last_3d)

    for parameter in workload.network.parameters():
        if parameter.dim() >= 4:
            parameter.data = convert(parameter.data)
    return Workload(workload.network, convert(workload.inputs), convert(workload.targets))


Layouts = dict[str, Callable[[Sizes], Workload]]


def in_both_layouts(make: Callable[[Sizes], Workload]) -> Layouts:
    return {"": make, "channels-last": lambda sizes: channels_last(make(sizes))}


# Each workload, in each memory layout that PyTorch offers for it.
WORKLOADS: dict[str, Layouts] = {
    "mlp": {"": mlp},
    "cnn1d": {"": cnn1d, "channels-last": lambda sizes: channels_last(cnn1d(sizes, as_image=True))},
    "gnn": {"": gnn},
    "sr": in_both_layouts(sr),
    "unet": in_both_layouts(unet),
}
LAYERS: dict[str, Layouts] = {
    "gru": {"": partial(recurrent, nn.GRU)},
    "lstm": {"": partial(recurrent, nn.LSTM)},
    "attention": {"": attention},
    "grouped": in_both_layouts(partial(grouped, 8)),
    "depthwise": in_both_layouts(partial(grouped, 1)),
    "conv3d": in_both_layouts(conv3d),
}


def predict(workload: Workload) -> tuple[Tensor, Tensor]:
    mean, raw_scale = workload.network(workload.inputs).chunk(2, dim=1)
    return mean, nn.functional.softplus(raw_scale) + 1e-3


def annealed_loss(workload: Workload) -> Tensor:
    mean, sigma = predict(workload)
    residual = mean - workload.targets
    nll = torch.log(sigma) + 0.5 * (residual / sigma) ** 2
    return torch.mean(nll + residual**2 + (sigma - residual.abs()) ** 2)


def training_step(workload: Workload, compiled: bool) -> Callable[[], object]:
    adam = torch.optim.Adam(workload.network.parameters(), fused=True)
    loss = torch.compile(annealed_loss, dynamic=False) if compiled else annealed_loss

    def step() -> None:
        adam.zero_grad()
        torch.autograd.backward(loss(workload))
        adam.step()

    return step


def forward_pass(workload: Workload, compiled: bool) -> Callable[[], object]:
    workload.network.eval()
    # Freezing folds batch norm and packs the weights.
    forward = torch.compile(predict, dynamic=False, options={"freezing": True}) if compiled else predict

    def call() -> object:
        with torch.inference_mode():
            return forward(workload)

    return call
