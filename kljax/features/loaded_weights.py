"""Turn a DINOv2 checkpoint's tensors into the weights that the network runs on."""

import os
import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from kljax.errors import InputError
from kljax.features.checkpoints import Architecture, Checkpoint, named_checkpoint
from kljax.features.vision_transformer import Block, Linear, Weights
from kljax.runtime.files import PathLike

Precision = Literal["auto", "float32", "bfloat16"]
Affine = tuple[np.ndarray, np.ndarray]

# The network was trained on colours standardised by ImageNet's statistics.
COLOUR_MEANS = np.array([0.485, 0.456, 0.406], np.float32)
COLOUR_DEVIATIONS = np.array([0.229, 0.224, 0.225], np.float32)

_loading = threading.Lock()


def load_dinov2(source: PathLike | None = None, precision: Precision = "auto") -> Weights:
    """DINOv2's weights as a pytree, to pass to `features.dinov2` or through `jit`.

    Args:
        source: a model's name on Hugging Face, which is downloaded once, or a folder with its
            config.json and model.safetensors. The default is the folder that the environment
            variable KLJAX_DINOV2 names, or else "facebook/dinov2-small".
        precision: of the factors of the network's matrix products: "float32", "bfloat16", or
            "auto", which is bfloat16 only where the hardware has it. Sums are always in float32.

    Example:
        >>> import jax
        >>> from kljax import features
        >>> weights = features.load_dinov2(precision="float32")
        >>> jax.jit(features.dinov2)(jax.numpy.ones((2, 28, 28, 3)), weights).dtype
        dtype('float32')
    """
    if precision not in ("auto", "float32", "bfloat16"):
        raise InputError(f"The precision is 'auto', 'float32' or 'bfloat16', not {precision!r}.")
    return weights_of(named_checkpoint(None if source is None else os.fspath(source)), precision)


def weights_of(checkpoint: Checkpoint, precision: Precision = "auto") -> Weights:
    if precision == "auto":
        precision = "bfloat16" if _has_bfloat16() else "float32"
    with _loading:  # Threads that describe images would each load a copy.
        return _loaded(checkpoint, precision)


@cache
def _has_bfloat16() -> bool:
    """Whether the default device multiplies bfloat16 natively. Emulating it gains nothing."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        details = Path("/proc/cpuinfo")
        return details.exists() and "avx512_bf16" in details.read_text()
    capability = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return device.platform == "tpu" or (capability.isdigit() and int(capability) >= 8)


@lru_cache(maxsize=2)
def _loaded(checkpoint: Checkpoint, precision: str) -> Weights:
    try:
        tensors = {
            name.removeprefix("dinov2.").removeprefix("dinov2_with_registers."): tensor
            for name, tensor in load_file(checkpoint.tensors).items()
        }
        with jax.ensure_compile_time_eval():  # They are kept, so they must not be tracers.
            return _folded(tensors, checkpoint.architecture, jnp.dtype(precision))
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{checkpoint.tensors} is damaged, or does not hold the DINOv2 that its config.json "
            "describes. Fetch it again."
        ) from None


def _folded(tensors: dict[str, np.ndarray], architecture: Architecture, dtype: np.dtype) -> Weights:
    """The same function as the checkpoint's, with fewer steps between its products."""
    width = architecture.width

    def tensor(name: str) -> np.ndarray:
        return tensors[name].astype(np.float32, copy=False)

    def affine(name: str) -> Affine:
        matrix = tensor(f"{name}.weight").T
        return matrix, tensors.get(f"{name}.bias", np.zeros(matrix.shape[1])).astype(np.float32)

    def after_norm(norm: str, matrix: np.ndarray, bias: np.ndarray) -> Linear:
        gain, shift = tensor(f"{norm}.weight"), tensor(f"{norm}.bias")
        return _linear(gain[:, None] * matrix, shift @ matrix + bias, dtype)

    def before_scale(scale: str, matrix: np.ndarray, bias: np.ndarray) -> Linear:
        factors = tensor(f"{scale}.lambda1").reshape(width)
        return _linear(_centred(matrix * factors), _centred(bias * factors), dtype)

    def block(layer: str) -> Block:
        parts = [affine(f"{layer}.attention.attention.{key}") for key in ("query", "key", "value")]
        sharpness = (width // architecture.heads) ** -0.5
        parts[0] = parts[0][0] * sharpness, parts[0][1] * sharpness
        is_gated = f"{layer}.mlp.weights_in.weight" in tensors
        first, second = ("weights_in", "weights_out") if is_gated else ("fc1", "fc2")
        return Block(
            after_norm(f"{layer}.norm1", *map(np.hstack, zip(*parts, strict=True))),
            before_scale(f"{layer}.layer_scale1", *affine(f"{layer}.attention.output.dense")),
            after_norm(f"{layer}.norm2", *affine(f"{layer}.mlp.{first}")),
            before_scale(f"{layer}.layer_scale2", *affine(f"{layer}.mlp.{second}")),
        )

    projection = "embeddings.patch_embeddings.projection"
    kernel = tensor(f"{projection}.weight").transpose(2, 3, 1, 0) / COLOUR_DEVIATIONS[:, None]
    offset = tensor(f"{projection}.bias") - (COLOUR_MEANS @ kernel).sum(axis=(0, 1))
    (positions,) = tensor("embeddings.position_embeddings")
    side = round((len(positions) - 1) ** 0.5)
    leading = [tensor("embeddings.cls_token")[0] + positions[:1]]
    leading += [tensor("embeddings.register_tokens")[0]] if architecture.has_registers else []
    return Weights(
        _linear(_centred(kernel.reshape(-1, width)), _centred(offset), np.dtype(np.float32)),
        jax.device_put(_centred(positions[1:].reshape(side, side, width))),
        jax.device_put(_centred(np.vstack(leading))),
        tuple(block(f"encoder.layer.{number}") for number in range(architecture.depth)),
        jax.device_put(tensor("layernorm.weight").reshape(width)),
        jax.device_put(tensor("layernorm.bias").reshape(width)),
        architecture,
    )


def _linear(matrix: np.ndarray, bias: np.ndarray, dtype: np.dtype) -> Linear:
    return Linear(jax.device_put(matrix.astype(dtype, order="C")), jax.device_put(bias))


def _centred(rows: np.ndarray) -> np.ndarray:
    """Only layer norms read a token, so its mean is never seen."""
    return rows - rows.mean(axis=-1, keepdims=True)
