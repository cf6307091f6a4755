"""A training step of a workload in JAX, with channels last and Optax's Adam.

Each network is read off its PyTorch twin, whose weights it starts from, and must give that twin's loss.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from torch import Tensor, nn
from torch_workloads import GraphNetwork, Residual, ULevel, Workload, annealed_loss

# By the identity of the twin's parameter.
Weights = dict[int, Array]
State = tuple[Weights, optax.OptState]


def array(tensor: Tensor) -> Array:
    return jnp.asarray(tensor.detach().numpy())


def channels_last(tensor: Tensor) -> Array:
    return jnp.moveaxis(array(tensor), 1, -1)


def weights_of(network: nn.Module) -> Weights:
    weights = {id(parameter): array(parameter) for parameter in network.parameters()}
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            weights[id(layer.weight)] = jnp.moveaxis(array(layer.weight), (1, 0), (-2, -1))
    return weights


def pass_messages(network: GraphNetwork, weights: Weights, edges: Array) -> Array:
    h = weights[id(network.embedding.weight)][array(network.kinds)]
    for filter_, send, update in zip(network.filters, network.sends, network.updates, strict=True):
        messages = run(send, weights, h)[array(network.sources)] * run(filter_, weights, edges)
        h = h + run(update, weights, jax.ops.segment_sum(messages, array(network.destinations), len(h)))
    return jax.ops.segment_sum(run(network.head, weights, h), array(network.segments), network.molecules)


def run_weighted(layer: nn.Module, weight: Array, x: Array) -> Array:
    """Without the bias."""
    match layer:
        case nn.Linear():
            return x @ weight
        case nn.Conv1d() | nn.Conv2d():
            axes = ("NWC", "WIO", "NWC") if x.ndim == 3 else ("NHWC", "HWIO", "NHWC")
            padding = [(side, side) for side in layer.padding]
            return lax.conv_general_dilated(x, weight, layer.stride, padding, None, layer.dilation, axes)
        case nn.ConvTranspose2d():
            return jnp.einsum("nhwi,ioyx->nhywxo", x, weight).reshape(len(x), 2 * x.shape[1], 2 * x.shape[2], -1)
        case nn.BatchNorm2d():
            return (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + layer.eps) * weight
    raise TypeError(f"{type(layer).__name__} has no twin in JAX")


def run(module: nn.Module, weights: Weights, x: Array) -> Array:
    match module:
        case nn.Sequential():
            for layer in module:
                x = run(layer, weights, x)
        case Residual():
            x = x + run(module.branch, weights, x)
        case ULevel():
            fine = run(module.down, weights, x)
            coarse = run(module.coarse, weights, fine)
            coarse = jnp.pad(coarse, [(0, wanted - own) for wanted, own in zip(fine.shape, coarse.shape, strict=True)])
            x = run(module.up, weights, jnp.concatenate([fine, coarse], -1))
        case GraphNetwork():
            x = pass_messages(module, weights, x)
        case nn.ReLU():
            x = jax.nn.relu(x)
        case nn.SiLU():
            x = jax.nn.silu(x)
        case nn.MaxPool2d():
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        case nn.PixelShuffle():
            (batch, height, width, _), scale = x.shape, module.upscale_factor
            blocks = x.reshape(batch, height, width, -1, scale, scale).transpose(0, 1, 4, 2, 5, 3)
            x = blocks.reshape(batch, height * scale, width * scale, -1)
        case _:
            x = run_weighted(module, weights[id(module.weight)], x)
            x = x if module.bias is None else x + weights[id(module.bias)]
    return x


def training_steps(workload: Workload, count: int) -> Callable[[], object]:
    """`count` steps in one compiled call."""
    adam = optax.adam(1e-3)
    batch = channels_last(workload.inputs), channels_last(workload.targets)

    def loss(weights: Weights, inputs: Array, targets: Array) -> Array:
        mean, raw_scale = jnp.split(run(workload.network, weights, inputs), 2, -1)
        residual, sigma = mean - targets, jax.nn.softplus(raw_scale) + 1e-3
        return jnp.mean(jnp.log(sigma) + 0.5 * (residual / sigma) ** 2 + residual**2 + (sigma - abs(residual)) ** 2)

    def steps(state: State, inputs: Array, targets: Array) -> tuple[State, Array]:
        def step(state: State, _: None) -> tuple[State, Array]:
            weights, moments = state
            value, gradients = jax.value_and_grad(loss)(weights, inputs, targets)
            updates, moments = adam.update(gradients, moments)
            return (optax.apply_updates(weights, updates), moments), value

        return step(state, None) if count == 1 else lax.scan(step, state, length=count)

    compiled = jax.jit(steps, donate_argnums=0)
    weights = weights_of(workload.network)
    state, losses = compiled((weights, adam.init(weights)), *batch)
    if not math.isclose(losses.ravel()[0], annealed_loss(workload).item(), rel_tol=1e-3):
        raise ValueError("JAX's loss is not PyTorch's")

    def call() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(compiled(state, *batch))

    return call
