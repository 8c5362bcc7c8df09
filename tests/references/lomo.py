"""LOMO for one image, window by window, in float64."""

import numpy as np


def blur_lines(x, sigma):
    q = 0.98711 * sigma - 0.96330
    b0 = 1.57825 + 2.44413 * q + 1.4281 * q**2 + 0.422205 * q**3
    a = (
        np.array(
            [
                2.44413 * q + 2.85619 * q**2 + 1.26661 * q**3,
                -(1.4281 * q**2 + 1.26661 * q**3),
                0.422205 * q**3,
            ]
        )
        / b0
    )
    gain, length = 1 - a.sum(), len(x)
    w = dict.fromkeys((-3, -2, -1), x[0])
    for n in range(length):
        w[n] = gain * x[n] + a[0] * w[n - 1] + a[1] * w[n - 2] + a[2] * w[n - 3]
    y = dict.fromkeys((length, length + 1, length + 2), w[length - 1])
    for n in reversed(range(length)):
        y[n] = gain * w[n - 3] + a[0] * y[n + 1] + a[1] * y[n + 2] + a[2] * y[n + 3]
    return np.array([y[n] for n in range(length)])


def retinex(image):
    x = image + 10.0
    r = sum(
        np.log(1 + x / blur_lines(blur_lines(x, s).swapaxes(0, 1), s).swapaxes(0, 1))
        for s in (5, 20)
    )
    low, high = np.sort(r, axis=None)[[int(0.025 * r.size), int(0.975 * r.size)]]
    z = np.clip(255 * (r - low) / (high - low) - 10, 0, 255)
    f = np.log(1 + 3 * x / x.sum(axis=2, keepdims=True))
    return np.maximum(np.clip(z * f / f.mean(), 0, 255).astype(int), image)


def hsv_levels(image):
    r, g, b = np.moveaxis(image.astype(int), 2, 0)
    top = np.max([r, g, b], axis=0)
    c = top - np.min([r, g, b], axis=0)
    t = np.select(
        [r == top, g == top], [(g - b) % np.maximum(6 * c, 1), 2 * c + b - r], 4 * c + r - g
    )
    return np.minimum(
        np.dstack([4 * t // np.maximum(3 * c, 1), 8 * c // np.maximum(top, 1), 8 * top // 255]), 7
    )


def halved(a):
    a = a[: len(a) // 2 * 2, : a.shape[1] // 2 * 2]
    return (a[::2, ::2] + a[1::2, ::2] + a[::2, 1::2] + a[1::2, 1::2]) / 4


def siltp(grey, r):
    p = np.pad(grey, r, mode="edge")
    around = (p[r:-r, 2 * r :], p[: -2 * r, r:-r], p[r:-r, : -2 * r], p[2 * r :, r:-r])
    return sum(
        3**k * ((n < (1 - 0.3) * grey) + 2 * (n > (1 + 0.3) * grey)) for k, n in enumerate(around)
    )


def block(pyramid, bins):
    bands = []
    for codes in pyramid:
        for top in range(0, len(codes) - 9, 5):
            windows = [
                codes[top : top + 10, left : left + 10] for left in range(0, codes.shape[1] - 9, 5)
            ]
            if windows:
                bands.append(
                    np.max([np.bincount(w.ravel(), minlength=bins) for w in windows], axis=0)
                )
    values = np.log1p(np.concatenate(bands))
    return values / np.linalg.norm(values)


def colour_block(image):
    levels = [hsv_levels(image)]
    for _ in range(2):
        levels.append(halved(levels[-1]).astype(int))
    return block([planes @ [1, 8, 64] for planes in levels], 512)


def lomo(image):
    greys = [np.round(image @ [0.298936021293775, 0.587043074451121, 0.114020904255103]) / 255]
    for _ in range(2):
        greys.append(halved(greys[-1]))
    textures = [block([siltp(g, r) for g in greys if g.shape[1] > 2 * r], 81) for r in (3, 5)]
    return np.concatenate([colour_block(retinex(image)), *textures])
