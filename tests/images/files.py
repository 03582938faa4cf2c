"""Folders of image files of every kind that people have."""

import numpy as np
from PIL import Image

from tests.images.helpers import noise

KINDS = [
    ("RGB", "jpg", {"subsampling": 0}),
    ("RGB", "jpg", {"subsampling": 1, "quality": 95}),
    ("RGB", "jpg", {"subsampling": 2}),
    ("RGB", "jpg", {"progressive": True}),
    ("RGB", "jpg", {"restart_marker_blocks": 3, "optimize": True}),
    ("RGB", "jpg", {"exif": Image.Exif().tobytes(), "comment": "a comment"}),
    ("L", "jpg", {}),
    ("CMYK", "jpg", {}),
    ("RGB", "png", {}),
    ("RGBA", "png", {}),
    ("P", "png", {}),
    ("I;16", "png", {}),
    ("RGB", "bmp", {}),
]


def picture(height, width, seed):
    """Smooth, with some noise, so that it compresses as a photograph does."""
    coarse = Image.fromarray(noise(5, 7, 3, seed=seed)).resize((width, height))
    return Image.fromarray(np.asarray(coarse) // 2 + noise(height, width, 3, seed=seed) // 4)


def folder(root, count=26, kinds=KINDS, size=None):
    """Two classes, as `ImageFolder` reads them. Returns the paths."""
    rng, paths = np.random.default_rng(0), []
    for number in range(count):
        mode, extension, options = kinds[number % len(kinds)]
        image = picture(*(size or rng.integers(33, 140, 2).tolist()), seed=number)
        path = root / f"class{number * 2 // count}" / f"{number:03d}.{extension}"
        path.parent.mkdir(parents=True, exist_ok=True)
        (image.convert("L") if mode == "I;16" else image).convert(mode).save(path, **options)
        paths.append(path)
    return paths
