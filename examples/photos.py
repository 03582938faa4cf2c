"""Trains a small CNN on a folder of JPEG files with each loader, and compares the weights.

The folder is made here, from patches of the two photographs that scikit-learn ships.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn
from torchvision import transforms
from torchvision.datasets import ImageFolder

import castwise

FILES, EPOCHS = 512, 3
AUGMENT = transforms.Compose(
    [
        transforms.RandomResizedCrop(64),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.4, 0.4, 0.4),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


def write_patches(root):
    rng = np.random.default_rng(0)
    for name, photo in zip(("temple", "flower"), load_sample_images().images, strict=True):
        (root / name).mkdir()
        for number in range(FILES // 2):
            top, left, height, width = rng.integers((0, 0, 200, 200), (127, 240, 300, 400))
            patch = Image.fromarray(photo[top : top + height, left : left + width])
            patch.save(root / name / f"{number}.jpg", quality=90)


def train(loader):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2))
    optimizer, start = torch.optim.Adam(model.parameters(), 0.01), time.perf_counter()
    for _ in range(EPOCHS):
        right = 0
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores := model(x), y).backward()
            optimizer.step()
            right += (scores.argmax(1) == y).sum().item()
    return model, right / FILES, time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_patches(Path(folder))
        dataset, options = ImageFolder(folder, AUGMENT), {"shuffle": True, "num_workers": 2}
        loaders = {
            "torch": torch.utils.data.DataLoader(dataset, 32, **options),
            "castwise": castwise.DataLoader(dataset, 32, **options),
            "castwise, cached": castwise.DataLoader(dataset, 32, **options, cache="200MB"),
        }
        print(loaders["castwise"].describe(), end="\n\n")
        weights = []
        for name, loader in loaders.items():
            model, accuracy, seconds = train(loader)
            weights.append(nn.utils.parameters_to_vector(model.parameters()))
            print(f"{name:<17} {seconds:5.2f} s, training accuracy {accuracy:.1%}")
    if not all(torch.equal(each, weights[0]) for each in weights):
        raise SystemExit("The weights differ.")
    print("\nThe weights are identical.")


if __name__ == "__main__":
    main()
