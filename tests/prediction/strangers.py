"""Pictures that are no lesions."""

import numpy as np
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images


def strangers():
    random = np.random.default_rng(0)
    colours = ("black", "white", "grey", "blue", "#e0ac96")
    pictures = {f"blank {colour}": Image.new("RGB", (600, 450), colour) for colour in colours}
    for name, size in {"coarse noise": (45, 60, 3), "fine noise": (150, 200, 3)}.items():
        pictures[name] = Image.fromarray(random.integers(256, size=size, dtype=np.uint8))
    pictures["text"] = Image.new("RGB", (600, 450), "white")
    lines = "Referral letter, page one of two. Please see this patient soon.\n" * 16
    ImageDraw.Draw(pictures["text"]).text((20, 20), lines, "black", font_size=20)
    for name, photo in zip(("temple", "flower"), load_sample_images().images, strict=True):
        pictures[name] = Image.fromarray(photo)
    return pictures
