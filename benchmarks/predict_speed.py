"""Time `hyperderm predict` against a plain PyTorch loop, each as a whole command.

    python benchmarks/predict_speed.py MODEL FOLDER_OF_IMAGES

The images are enlarged into full-size JPEGs. The plain loop has the model's backbone, weights and
image size, torchvision's usual transforms and a DataLoader with a worker for each core. It does
not calibrate or print. Both compute in float32, and both times include the start of Python.
"""

import argparse
import os
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from harness import HYPERDERM, seconds_of, write_enlarged

from hyperderm.data.images import find_images
from hyperderm.storage.file_format import MODEL_FILE_NAME
from hyperderm.storage.model_file import read_card
from hyperderm.system.cores import cores_up_to

DISTINCT_FILES = 100
PLAIN_LOOP = """
import sys, timm, torch
from safetensors.torch import load_file
from torchvision import datasets, transforms

if __name__ == "__main__":
    folder, weights, workers, backbone, *size = sys.argv[1:]
    size = [int(side) for side in size]
    transform = transforms.Compose([
        transforms.Resize(min(size)), transforms.CenterCrop(size), transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ])
    images = datasets.ImageFolder(folder, transform)
    loader = torch.utils.data.DataLoader(images, batch_size=32, num_workers=int(workers))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(backbone, num_classes=7).eval().to(device)
    state = {name.removeprefix("backbone.model."): w for name, w in load_file(weights).items()}
    model.load_state_dict(state, strict=False)
    with torch.inference_mode():
        answers = [model(batch.to(device)).softmax(1).cpu() for batch, _ in loader]
"""


def write_jpegs(source: Path, folder: Path, size: tuple[int, int], count: int) -> None:
    files = write_enlarged(islice(find_images(source), min(count, DISTINCT_FILES)), folder, size)
    for number, file in zip(range(len(files), count), cycle(files)):
        os.link(file, folder / f"{number}.jpg")


def compare(model: Path, source: Path, size: tuple[int, int], count: int) -> None:
    weights = model / MODEL_FILE_NAME if model.is_dir() else model
    shape = read_card(weights).architecture
    with tempfile.TemporaryDirectory() as folder:
        write_jpegs(source, Path(folder, "images"), size, count)
        options = [folder, weights, cores_up_to(None), shape.backbone, *shape.image_size]
        plain = [sys.executable, "-c", PLAIN_LOOP, *options]
        ours = [HYPERDERM, "predict", model, folder]
        times = {"plain loop": seconds_of(plain), "hyperderm predict": seconds_of(ours)}
    print(f"{count:,} JPEGs of {size[0]}x{size[1]}")
    for name, (clock, cpu) in times.items():
        print(f"  {name:18}{count / clock:7.1f} images/s {clock:7.1f} s {cpu:7.1f} CPU s")
    on_clock, in_cpu = np.divide(*times.values())
    print(f"  {on_clock:.2f} times as fast on the clock, {in_cpu:.2f} in CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time predict against a plain PyTorch loop.")
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--small", type=int, default=10_000, help="how many of 600x450")
    parser.add_argument("--large", type=int, default=500, help="how many of 4000x3000")
    arguments = parser.parse_args()
    for size, count in (((600, 450), arguments.small), ((4000, 3000), arguments.large)):
        if count:
            compare(arguments.model, arguments.images, size, count)


if __name__ == "__main__":
    main()
