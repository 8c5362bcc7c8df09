"""A tiny DINOv2 with random weights, and the network written out plainly in NumPy."""

import json
import math

import numpy as np
from safetensors.numpy import load_file, save_file

WIDTH, HEADS, PATCH, SIDE = 24, 2, 14, 5


def write_model(folder, seed=0, depth=6, registers=0, gated=False):
    rng, hidden = np.random.default_rng(seed), 64 if gated else 4 * WIDTH
    tensors = {}

    def draw(name, *shape, mean=0.0, spread=0.2):
        tensors[name] = rng.normal(mean, spread, shape).astype(np.float32)

    def linear(name, outputs, *inputs):
        draw(f"{name}.weight", outputs, *inputs, spread=math.prod(inputs) ** -0.5)
        draw(f"{name}.bias", outputs)

    def norm(name):
        draw(f"{name}.weight", WIDTH, mean=1)
        draw(f"{name}.bias", WIDTH)

    linear("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH)
    draw("embeddings.position_embeddings", 1, 1 + SIDE**2, WIDTH)
    draw("embeddings.cls_token", 1, 1, WIDTH)
    draw("embeddings.mask_token", 1, WIDTH)
    if registers:
        draw("embeddings.register_tokens", 1, registers, WIDTH)
    for layer in (f"encoder.layer.{number}" for number in range(depth)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            linear(f"{layer}.attention.{part}", WIDTH, WIDTH)
        linear(f"{layer}.mlp.{'weights_in' if gated else 'fc1'}", hidden * (1 + gated), WIDTH)
        linear(f"{layer}.mlp.{'weights_out' if gated else 'fc2'}", WIDTH, hidden)
        for half in "12":
            norm(f"{layer}.norm{half}")
            draw(f"{layer}.layer_scale{half}.lambda1", WIDTH, mean=0.5)
    norm("layernorm")
    config = {
        "model_type": "dinov2_with_registers" if registers else "dinov2",
        "hidden_size": WIDTH,
        "num_hidden_layers": depth,
        "num_attention_heads": HEADS,
        "num_register_tokens": registers,
        "use_swiglu_ffn": gated,
        "patch_size": PATCH,
        "image_size": PATCH * SIDE,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def standardised(images):
    return (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def bicubic(rows, count):
    """The first axis resampled to `count`, by Keys' kernel with a = -0.75."""
    result = np.zeros((count, *rows.shape[1:]))
    for index in range(count):
        centre = (index + 0.5) * len(rows) / count - 0.5
        for place in range(math.floor(centre) - 1, math.floor(centre) + 3):
            t = abs(place - centre)
            share = (
                1.25 * t**3 - 2.25 * t**2 + 1 if t <= 1 else -0.75 * (t**3 - 5 * t**2 + 8 * t - 4)
            )
            result[index] += share * rows[min(max(place, 0), len(rows) - 1)]
    return result


def every_layers_tokens(folder, image):
    """For each block: the class token and then the patches, after the final layer norm."""
    tensors = load_file(folder / "model.safetensors")
    depth = json.loads((folder / "config.json").read_text())["num_hidden_layers"]

    def linear(name, x):
        matrix = tensors[f"{name}.weight"]
        return x @ matrix.reshape(len(matrix), -1).T + tensors[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    planes = standardised(image).transpose(2, 0, 1)
    rows, columns = image.shape[0] // PATCH, image.shape[1] // PATCH
    patches = [
        planes[:, top : top + PATCH, left : left + PATCH].ravel()
        for top in range(0, rows * PATCH, PATCH)
        for left in range(0, columns * PATCH, PATCH)
    ]
    positions = tensors["embeddings.position_embeddings"][0]
    grid = bicubic(positions[1:].reshape(SIDE, SIDE, WIDTH), rows)
    grid = bicubic(grid.swapaxes(0, 1), columns).swapaxes(0, 1).reshape(-1, WIDTH)
    x = linear("embeddings.patch_embeddings.projection", np.array(patches)) + grid
    x, layers = np.vstack([tensors["embeddings.cls_token"][0] + positions[0], x]), []
    for layer in (f"encoder.layer.{number}" for number in range(depth)):
        inputs = [
            np.hsplit(linear(f"{layer}.attention.attention.{k}", norm(f"{layer}.norm1", x)), HEADS)
            for k in ("query", "key", "value")
        ]
        heads = []
        for queries, keys, values in zip(*inputs, strict=True):
            shares = np.exp(queries @ keys.T / math.sqrt(WIDTH / HEADS))
            heads.append(shares / shares.sum(axis=1, keepdims=True) @ values)
        attended = linear(f"{layer}.attention.output.dense", np.hstack(heads))
        x = x + attended * tensors[f"{layer}.layer_scale1.lambda1"]
        hidden = linear(f"{layer}.mlp.fc1", norm(f"{layer}.norm2", x))
        hidden = hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
        x = x + linear(f"{layer}.mlp.fc2", hidden) * tensors[f"{layer}.layer_scale2.lambda1"]
        layers.append(norm("layernorm", x))
    return layers


def descriptor(layers, rows, columns):
    """From six layers' tokens for one image."""
    across = np.exp(-((np.arange(columns) - (columns - 1) / 2) ** 2) / (2 * (columns / 4) ** 2))
    pieces = []
    for tokens in layers:
        by_row = across @ tokens[-rows * columns :].reshape(rows, columns, -1)
        pieces += [stripe.mean(axis=0) for stripe in np.split(np.repeat(by_row, 8, axis=0), 8)]
    pieces += [tokens[0] for tokens in layers]
    return np.concatenate([piece / np.linalg.norm(piece) for piece in pieces])
