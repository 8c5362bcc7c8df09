"""DINOv2's network (Oquab et al., 2023), as pure functions of its weights.

The weights come with each layer norm's gain and each LayerScale folded in, and with every addition
to a token centred. So tokens have mean zero, and a layer norm only has to scale them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from kljax.features.checkpoints import LAYERS_TAKEN, Architecture

# Φ(x) - 1/2 as an odd polynomial on [-4, 4], from the highest power down. It is a minimax fit
# of x Φ(x), and gives ±1/2 at the ends.
NORMAL_REACH = 4.0
NORMAL_SERIES = (
    2.2588535876e-08,
    -1.5888471164e-06,
    4.7764370450e-05,
    -8.1219332279e-04,
    8.7637272395e-03,
    -6.4554516665e-02,
    3.9787037003e-01,
)


class Linear(NamedTuple):
    matrix: Float[Array, "inputs outputs"]  # Its type is the precision of the product.
    bias: Float[Array, "outputs"]

    def __call__(self, tokens: Array) -> Array:
        rows = tokens.reshape(-1, tokens.shape[-1])
        outputs = _product(rows, self.matrix, self.matrix.dtype) + self.bias
        return outputs.reshape(*tokens.shape[:-1], -1)


class Block(NamedTuple):
    attention_in: Linear  # Gives the queries, keys and values side by side.
    attention_out: Linear
    hidden_in: Linear  # For SwiGLU, it gives the gates and then their inputs.
    hidden_out: Linear


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Weights:
    patches: Linear
    positions: Float[Array, "side side width"]
    leading_tokens: Float[Array, "count width"]  # The class token, and then any registers.
    blocks: tuple[Block, ...]
    final_gain: Float[Array, "width"]
    final_bias: Float[Array, "width"]
    architecture: Architecture = field(metadata={"static": True})

    @property
    def patch_side(self) -> int:
        return round((len(self.patches.matrix) / 3) ** 0.5)


class Tokens(NamedTuple):
    """One block's output, after the network's final layer norm."""

    class_token: Float[Array, "n width"]
    patches: Float[Array, "n rows columns width"]


def embedded(weights: Weights, images: Array) -> Float[Array, "n tokens width"]:
    """The first block's input, for levels from 0 to 1. Pixels past the last whole patch drop."""
    side, count = weights.patch_side, len(images)
    rows, columns = images.shape[1] // side, images.shape[2] // side
    grid = images[:, : rows * side, : columns * side].reshape(count, rows, side, columns, 3 * side)
    patches = weights.patches(grid.swapaxes(2, 3).reshape(count, rows * columns, -1))
    resampling = partial(_bicubic, len(weights.positions), weights.architecture.has_registers)
    positions = jnp.einsum(
        "ri,cj,ijw->rcw",
        *(resampling(rows), resampling(columns), weights.positions),
        precision="highest",
    )
    leading = jnp.broadcast_to(weights.leading_tokens, (count, *weights.leading_tokens.shape))
    return jnp.concatenate([leading, patches + positions.reshape(rows * columns, -1)], axis=1)


def block_output(
    block: Block, tokens: Array, architecture: Architecture, one_by_one: bool = False
) -> Array:
    """One transformer block. `one_by_one` takes each image's heads in turn, which suits a CPU."""
    dtype = block.attention_in.matrix.dtype
    projected = block.attention_in(_scaled(tokens, architecture.epsilon))
    tokens += block.attention_out(_attention(projected, architecture.heads, dtype, one_by_one))
    hidden = block.hidden_in(_scaled(tokens, architecture.epsilon))
    if hidden.shape[-1] > len(block.hidden_out.matrix):
        gates, inputs = jnp.split(hidden, 2, axis=-1)
        hidden = jax.nn.silu(gates) * inputs
    elif dtype == jnp.bfloat16:
        hidden = quick_gelu(hidden)
    else:
        hidden = jax.nn.gelu(hidden, approximate=False)
    return tokens + block.hidden_out(hidden)


def taken_outputs(
    weights: Weights, tokens: Array, run_block: Callable[..., Array] = block_output
) -> list[Array]:
    """The outputs of evenly spaced blocks, ending with the last."""
    depth, outputs = len(weights.blocks), []
    taken = {depth * step // LAYERS_TAKEN for step in range(1, LAYERS_TAKEN + 1)}
    for number, block in enumerate(weights.blocks, 1):
        tokens = run_block(block, tokens, weights.architecture)
        outputs += [tokens] if number in taken else []
    return outputs


def normed_tokens(weights: Weights, output: Array, size: tuple[int, ...]) -> Tokens:
    """A block's output for images of this size, as its class token and its grid of patches."""
    normed = _scaled(output, weights.architecture.epsilon) * weights.final_gain + weights.final_bias
    grid = (side // weights.patch_side for side in size)
    patches = normed[:, len(weights.leading_tokens) :]
    return Tokens(normed[:, 0], patches.reshape(len(output), *grid, -1))


def layer_tokens(weights: Weights, images: Array) -> list[Tokens]:
    """The whole network, for RGB images with levels from 0 to 1."""
    outputs = taken_outputs(weights, embedded(weights, images))
    return [normed_tokens(weights, output, images.shape[1:3]) for output in outputs]


def quick_gelu(x: Array) -> Array:
    """GELU to within bfloat16's rounding, with no division or exponential."""
    clipped = jnp.clip(x, -NORMAL_REACH, NORMAL_REACH)
    square, series = clipped * clipped, jnp.zeros_like(x)
    for coefficient in NORMAL_SERIES:
        series = series * square + coefficient
    return x * (0.5 + clipped * series)


def _product(a: Array, b: Array, dtype: np.dtype) -> Array:
    """a @ b, with factors of this type and sums in float32."""
    precision = "highest" if dtype == jnp.float32 else "default"
    return jnp.matmul(
        a.astype(dtype), b.astype(dtype), precision=precision, preferred_element_type=jnp.float32
    )


def _scaled(tokens: Array, epsilon: float) -> Array:
    return tokens * jax.lax.rsqrt(jnp.mean(tokens * tokens, axis=-1, keepdims=True) + epsilon)


def _attention(projected: Array, heads: int, dtype: np.dtype, one_by_one: bool) -> Array:
    count, length, _ = projected.shape

    def weighted_sums(head: list[Array]) -> Array:
        queries, key_columns, values = head
        scores = _product(queries, key_columns, dtype)
        shares = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=1, keepdims=True)))
        # A column of ones gives the softmax's denominators in the same product.
        return _product(shares, jnp.pad(values, ((0, 0), (0, 1)), constant_values=1), dtype)

    queries, keys, values = (
        part.reshape(count, length, heads, -1).swapaxes(1, 2).reshape(count * heads, length, -1)
        for part in jnp.split(projected, 3, axis=-1)
    )
    # On a CPU, XLA keeps a product in bfloat16 only if it is neither batched nor transposed.
    inputs = [queries, keys.mT, values]
    sums = jax.lax.map(weighted_sums, inputs) if one_by_one else jax.vmap(weighted_sums)(inputs)
    sums = sums.reshape(count, heads, length, -1).swapaxes(1, 2)
    return (sums[..., :-1] / sums[..., -1:]).reshape(count, length, -1)


def _bicubic(length: int, antialias: bool, new_length: int) -> np.ndarray:
    """The matrix that resamples one axis as PyTorch's bicubic does, which JAX's does not."""
    scale = length / new_length
    centres = (np.arange(new_length)[:, None] + 0.5) * scale - 0.5
    # With antialiasing, PyTorch changes the kernel, and drops what lies past the edge.
    slope, spread, margin = (-0.5, max(scale, 1), 0) if antialias else (-0.75, 1, 2)
    places = np.arange(-margin, length + margin)
    gap = np.abs(places - centres) / spread
    near, far = ((slope + 2) * gap - slope - 3) * gap**2 + 1, slope * (gap - 1) * (gap - 2) ** 2
    matrix = np.select([gap < 1, gap < 2], [near, far]) @ np.eye(length)[places.clip(0, length - 1)]
    return (matrix / matrix.sum(axis=1, keepdims=True)).astype(np.float32)
