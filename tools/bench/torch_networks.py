"""The twins in PyTorch of the built-in architectures, made from a posta model's file."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

ELECTRONEGATIVITIES = {1: 2.20, 6: 2.55, 7: 3.04, 8: 3.44, 9: 3.98}


class Twin:
    """Takes inputs in the data's units and with channels last, and gives a standardised mean and sigma."""

    def __init__(self, path: Path) -> None:
        with safe_open(path, "pt") as file:
            self.settings = file.metadata()
            tensors = {name: file.get_tensor(name).float() for name in file.offset_keys()}
        self.units = {
            side: (tensors[f"posta.{side}.offset"], tensors[f"posta.{side}.scale"]) for side in ("input", "target")
        }
        self.state = {name: fastest_layout(value) for name, value in tensors.items() if not name.startswith("posta.")}
        self.parameters = {name: value.requires_grad_() for name, value in self.state.items() if "running_" not in name}
        self.training = True

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw_scale = FORWARD[self.settings["posta.architecture"]](self, inputs)
        return mean, functional.softplus(raw_scale) + 1e-3

    def setting(self, name: str) -> str:
        return str(self.settings.get(f"posta.architecture.{name}", "false"))

    def numbers(self, name: str) -> list[int]:
        return [int(word) for word in self.setting(name).split(",")]

    def standardized(self, side: str, values: Tensor) -> Tensor:
        offset, scale = self.units[side]
        return (values - offset) / scale

    def weights(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self.state[f"{name}.weight"], self.state.get(f"{name}.bias")

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *self.weights(name))

    def conv(self, name: str, x: Tensor, dilation: int = 1) -> Tensor:
        return functional.conv2d(x, *self.weights(name), padding="same", dilation=dilation)

    def head(self, images: Tensor) -> list[Tensor]:
        return list(self.linear("head", images.permute(0, 2, 3, 1)).chunk(2, -1))

    def dropout(self, x: Tensor) -> Tensor:
        drop = functional.dropout2d if x.dim() == 4 else functional.dropout
        return drop(x, float(self.setting("dropout")), self.training)


def fastest_layout(weight: Tensor) -> Tensor:
    """PyTorch has channels-last only for images, so a series is an image of height 1."""
    weight = weight.unsqueeze(2) if weight.dim() == 3 else weight
    return weight.to(memory_format=torch.channels_last) if weight.dim() == 4 else weight


def mlp(net: Twin, inputs: Tensor) -> list[Tensor]:
    x = net.standardized("input", inputs)
    for layer in range(len(net.numbers("hidden"))):
        x = net.dropout(functional.gelu(net.linear(f"trunk.{3 * layer}", x)))
    return list(net.linear("head", x).chunk(2, -1))


def dilated_cnn(net: Twin, inputs: Tensor) -> list[Tensor]:
    series = net.standardized("input", inputs)
    x = net.conv("stem", series.unsqueeze(1).permute(0, 3, 1, 2))
    for block, dilation in enumerate(net.numbers("dilations")):
        x = x + functional.silu(net.conv(f"blocks.{block}", x, dilation))
    correction, raw_scale = net.head(x)
    return [series + correction.squeeze(1), raw_scale.squeeze(1)]


def upscaler(net: Twin, inputs: Tensor) -> list[Tensor]:
    x = net.conv("stem", net.standardized("input", inputs).permute(0, 3, 1, 2))
    for block in range(net.numbers("blocks")[0]):
        x = x + net.conv(f"blocks.{block}.second", net.conv(f"blocks.{block}.first", x).relu_())
        if net.setting("attention") == "true":
            x = x * net.conv(f"blocks.{block}.gate", x).sigmoid_()
    correction, raw_scale = functional.pixel_shuffle(net.conv("head", x), 4).permute(0, 2, 3, 1).chunk(2, -1)
    small = net.standardized("target", inputs).permute(0, 3, 1, 2)
    return [correction + functional.interpolate(small, scale_factor=4, mode="bicubic").permute(0, 2, 3, 1), raw_scale]


def unet(net: Twin, inputs: Tensor) -> list[Tensor]:
    def double_conv(name: str, x: Tensor) -> Tensor:
        for layer in (0, 3):
            norm = f"{name}.{layer + 1}"
            running = net.state[f"{norm}.running_mean"], net.state[f"{norm}.running_var"]
            x = functional.batch_norm(
                net.conv(f"{name}.{layer}", x), *running, *net.weights(norm), net.training
            ).relu_()
        return x if name.endswith(".0") else net.dropout(x)

    def descend(x: Tensor, level: int) -> Tensor:
        fine = double_conv(f"down.{level}", x)
        if level + 1 == len(net.numbers("channels")):
            return fine
        coarse = descend(functional.max_pool2d(fine, 2), level + 1)
        enlarged = functional.conv_transpose2d(coarse, *net.weights(f"enlarge.{level}"), stride=2)
        return double_conv(f"up.{level}", torch.cat([fine, enlarged], 1))

    x = net.standardized("input", inputs).permute(0, 3, 1, 2)
    height, width = x.shape[2:]
    stride = 2 ** (len(net.numbers("channels")) - 1)
    if height % stride or width % stride:
        x = functional.pad(x, (0, -width % stride, 0, -height % stride), mode="replicate")
    axis = {"vertical": 2, "horizontal": 3}.get(net.setting("mirror"))
    features = descend(x, 0)
    if not net.training and axis is not None:
        features = (features + descend(x.flip(axis), 0).flip(axis)) / 2
    return net.head(features if features.shape[2:] == (height, width) else features[..., :height, :width])


def message_passing(net: Twin, inputs: Tensor) -> list[Tensor]:
    """With the dipole readout, and no dropout."""
    present = inputs[..., 0] > 0
    counts = present.sum(1, keepdim=True)
    segments = present.nonzero()[:, 0]

    def per_molecule(values: Tensor) -> Tensor:
        return values.new_zeros(len(inputs), values.shape[1]).index_add_(0, segments, values)

    def centred(values: Tensor) -> Tensor:
        return values - (per_molecule(values) / counts)[segments]

    def lengths(vectors: Tensor) -> Tensor:
        return (vectors.square().sum(1, keepdim=True) + 1e-12).sqrt()

    # Each pair of neighbours has one filter, which serves both directions.
    cutoff, size = float(net.setting("cutoff")), net.numbers("basis")[0]
    apart = torch.cdist(inputs[..., 1:], inputs[..., 1:], compute_mode="donot_use_mm_for_euclid_dist")
    near = ((apart < cutoff) & present[:, None] & present[..., None]).triu(1)
    molecule, first, second = near.nonzero().T
    rows = present.flatten().cumsum(0).view_as(present) - 1
    first, second, distances = rows[molecule, first], rows[molecule, second], apart[near][:, None]
    offsets = (distances / 0.8).log() * (size - 1) / math.log(cutoff / 0.8) - torch.arange(size)
    basis = (-0.5 * offsets.square()).exp() * (1 - (distances / cutoff).square()).square()

    def propagate(x: Tensor, weights: Tensor) -> Tensor:
        sums = torch.zeros_like(x).index_add_(0, second, x.index_select(0, first) * weights)
        return sums.index_add_(0, first, x.index_select(0, second) * weights)

    elements = net.numbers("elements")
    kinds = torch.searchsorted(torch.tensor(elements), inputs[..., 0][present].long())
    positions = centred(inputs[..., 1:][present])
    places = positions[..., None]
    scalars = functional.embedding(kinds, net.state["embedding.weight"])[:, None]
    vectors = torch.zeros(len(kinds), 3, scalars.shape[-1])
    for layer in (f"layers.{number}" for number in range(net.numbers("layers")[0])):
        weights = net.linear(f"{layer}.filter", basis)[:, None]
        sent = net.linear(f"{layer}.send", scalars)
        received = propagate(sent, weights)
        directions = net.linear(f"{layer}.mix", propagate(sent * places + vectors, weights) - received * places)
        known = received + scalars if net.setting("self_interaction") == "true" else received
        hidden = functional.silu(net.linear(f"{layer}.hidden", torch.cat([known, lengths(directions)], -1)))
        scalars = scalars + net.linear(f"{layer}.update", hidden)
        vectors = vectors + directions * net.linear(f"{layer}.gate", hidden)
    values, raw_scales = net.linear("head.3", functional.silu(net.linear("head.0", scalars[:, 0]))).chunk(2, -1)

    pull = torch.tensor([[ELECTRONEGATIVITIES[element]] for element in elements])[kinds]
    moved = (pull[second] - pull[first]) * ((1.6 - distances) * 8).sigmoid()
    charges = 0.1 * values + torch.zeros_like(pull).index_add_(0, first, moved).index_add_(0, second, -moved)
    dipoles = per_molecule(centred(charges) * positions + 0.1 * net.linear("own_dipole", vectors)[..., 0])
    zero = net.standardized("target", torch.zeros(1))
    return [math.hypot(1, zero.item()) / 2 * lengths(dipoles) + zero, per_molecule(raw_scales) / counts]


FORWARD: dict[str, Callable[[Twin, Tensor], list[Tensor]]] = {
    forward.__name__: forward for forward in (mlp, dilated_cnn, upscaler, unet, message_passing)
}
