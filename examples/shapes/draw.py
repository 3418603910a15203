"""Draw noisy pictures of discs and boxes with their masks, to try segmentation on: python draw.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIDE = 64
DISC, BOX = 1, 2


def scene(random):
    """Shapes and background have random colours, so only an outline tells a disc from a box."""
    image = Image.fromarray(random.integers(0, 256, (3, 3, 3), np.uint8)).resize((SIDE, SIDE))
    mask = Image.new("L", image.size)
    for kind in random.choice([DISC, BOX], random.integers(1, 5)).tolist():
        corner = random.integers(0, SIDE - 24, 2)
        bounds = [*corner, *(corner + random.integers(12, 24))]
        for canvas, fill in ((image, tuple(random.integers(0, 256, 3))), (mask, kind)):
            pen = ImageDraw.Draw(canvas)
            (pen.ellipse if kind == DISC else pen.rectangle)(bounds, fill)
    noisy = np.asarray(image) + random.normal(0, 20, (SIDE, SIDE, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), mask


def draw(folder):
    random = np.random.default_rng(0)
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for split, count in (("train", 200), ("test", 50)):
        lines = ["image,mask"]
        for number in range(count):
            paths = [f"{part}/{split}_{number}.png" for part in ("images", "masks")]
            for picture, path in zip(scene(random), paths, strict=True):
                picture.save(folder / path)
            lines.append(",".join(paths))
        (folder / f"{split}.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    draw(Path(sys.argv[1]))
