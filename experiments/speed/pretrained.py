"""The DINOv2 descriptor beside the same one from PyTorch and from ONNX Runtime.

Every side starts from uint8 images and ends with the pooled vectors.
"""

import io
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

import kljax
from experiments.speed.inputs import pictures
from experiments.study import Study
from kljax.features.checkpoints import DEFAULT_SOURCE

Work = Callable[[], np.ndarray]

MODULES = ("torch", "transformers", "onnx", "onnxruntime")
SIZES = {"person": ((224, 112), 64), "square": ((224, 224), 32)}  # With how many images to time.
PEER_PATCHES = 1024  # In a batch. PyTorch is slower with half or twice as many.
ALLOWED_GAP = 0.05


def ours(images: np.ndarray, precision: Any = "auto") -> Work:
    weights = kljax.features.load_dinov2(DEFAULT_SOURCE, precision)
    return lambda: np.asarray(kljax.features.dinov2(images, weights))


def pytorch(images: np.ndarray, precision: str = "float32") -> Work:
    import torch

    descriptor = _torch_descriptor(getattr(torch, precision))

    @torch.inference_mode()
    def work() -> np.ndarray:
        return np.vstack([descriptor(torch.tensor(batch)).numpy() for batch in _batches(images)])

    return work


def onnx_runtime(images: np.ndarray) -> Work:
    import onnxruntime
    import torch

    batches, graph = _batches(images), io.BytesIO()
    example = (torch.tensor(batches[0]),)
    torch.onnx.export(_torch_descriptor(torch.float32), example, graph, dynamo=False)
    session = onnxruntime.InferenceSession(graph.getvalue())
    name = session.get_inputs()[0].name
    return lambda: np.vstack([session.run(None, {name: batch})[0] for batch in batches])


# Each side's title, and how many times its speed kljax aims for. The first is the reference.
SIDES: dict[str, tuple[str, Callable[[np.ndarray], Work], float | None]] = {
    "transformers": ("`transformers`, at its defaults", pytorch, 3),
    "bfloat16": ("`transformers`, in bfloat16", partial(pytorch, precision="bfloat16"), 1.5),
    "onnx": ("ONNX Runtime", onnx_runtime, 1.5),
    "float32": ("kljax, in float32", partial(ours, precision="float32"), None),
    "kljax": ("kljax", ours, None),
}


def __getattr__(name: str) -> Callable[[], Work]:
    """The worker asks for a side and a size, such as `onnx_person`."""
    side, _, shape = name.partition("_")
    if side not in SIDES or shape not in SIZES:
        raise AttributeError(name)
    size, count = SIZES[shape]
    return lambda: SIDES[side][1](pictures(count, size))


def compare(study: Study, measure: Callable[..., dict], hardware: dict[str, object]) -> None:
    if missing := [f"the module {name}" for name in MODULES if not find_spec(name)]:
        study.give_up(*missing)
    rows = [["Size", "Run by", "ms an image", "First call, s", "kljax's lead", "Target", "Gap"]]
    for shape, (size, count) in SIZES.items():
        found = {side: measure("pretrained", f"{side}_{shape}", 3) for side in SIDES}
        expected = found["transformers"]["answer"]
        for side, (title, _, target) in SIDES.items():
            gap = np.linalg.norm(found[side]["answer"] - expected) / np.linalg.norm(expected)
            if not gap <= ALLOWED_GAP:
                raise SystemExit(f"{title}: the answers differ by {gap:.2g}")
            lead = found[side]["warm"] / found["kljax"]["warm"]
            rows.append(
                [
                    f"{size[0]} × {size[1]}",
                    title,
                    f"{1000 * found[side]['warm'] / count:.1f}",
                    f"{found[side]['cold']:.1f}",
                    f"{lead:.2f}×" if target else "",
                    f"{target}×" + ", **missed**" * bool(lead < target) if target else "",
                    f"{gap:.0e}" if gap else "",
                ]
            )
            print(*rows[-1], sep=" | ", flush=True)
    study.save("speed_dinov2", rows, hardware=hardware, peers={n: version(n) for n in MODULES})


def _batches(images: np.ndarray) -> list[np.ndarray]:
    return np.split(images, images[..., 0].size // (14 * 14 * PEER_PATCHES))


def _torch_descriptor(dtype: Any) -> Any:
    import torch
    import transformers

    class Descriptor(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = transformers.AutoModel.from_pretrained(DEFAULT_SOURCE, dtype=dtype)

        def forward(self, images: Any) -> Any:
            count, columns = images.shape[0], int(images.shape[2]) // 14
            means, deviations = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
            pixels = ((images / 255 - means) / deviations).permute(0, 3, 1, 2).to(dtype)
            outputs = self.network(pixels, output_hidden_states=True).hidden_states[2::2]
            layers = [self.network.layernorm(output) for output in outputs]
            across = torch.exp(-8 * ((torch.arange(columns) + 0.5) / columns - 0.5) ** 2)
            two_rows_each = torch.eye(8)[:, :, None] * across.repeat(2)
            shares = two_rows_each.reshape(8, -1).to(dtype)
            pieces = [shares @ layer[:, 1:] for layer in layers] + [one[:, :1] for one in layers]
            unit = torch.nn.functional.normalize(torch.cat(pieces, 1).float(), dim=2)
            return unit.reshape(count, -1)

    return Descriptor().eval()
