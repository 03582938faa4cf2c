"""A table as NumPy hands it over, in a data set class as people write it: `make demo`."""

import time

import numpy as np
import torch
from sklearn.datasets import make_classification
from torch import nn

import castwise

ROWS, BATCH = 100_000, 256


class Table(torch.utils.data.Dataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.y)

    def __getitem__(self, index):
        return torch.tensor(self.x[index]), self.y[index]


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 3))


def train(loader, convert=lambda x, y: (x, y)):
    model = network()
    optimizer, start = torch.optim.Adam(model.parameters(), 0.01), time.perf_counter()
    for _ in range(3):
        for batch in loader:
            x, y = convert(*batch)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
    return nn.utils.parameters_to_vector(model.parameters()), time.perf_counter() - start


def seconds_to_load(loader):
    start = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - start


def main():
    torch.set_num_threads(1)  # The network is too small to gain from more.
    x, y = make_classification(ROWS, n_informative=12, n_classes=3, random_state=0)
    data = Table(x, y.astype(np.float64))  # As from np.loadtxt: even the labels are float64.
    torchs = torch.utils.data.DataLoader(data, BATCH, shuffle=True)
    ours = castwise.DataLoader(
        data, BATCH, shuffle=True, model=network(), loss=nn.CrossEntropyLoss()
    )

    print("1. With torch's loader, the first layer fails:\n")
    try:
        train(torchs)
    except RuntimeError as error:
        print(f"RuntimeError: {error}")

    print(f"\n2. castwise asks the model and the loss:\n\n{ours.describe()}")

    print(f"\n3. Three epochs of {ROWS:,} rows with each, torch's batches cast by hand:\n")
    their_weights, their_time = train(torchs, lambda x, y: (x.float(), y.long()))
    our_weights, our_time = train(ours)
    assert torch.equal(our_weights, their_weights)
    print(f"Training takes {our_time:.1f} s instead of {their_time:.1f} s.")
    print("The weights are the same, bit for bit.")
    print(f"Loading alone is {seconds_to_load(torchs) / seconds_to_load(ours):.0f}x as fast.")

    print("\n4. Spoil three rows, and check() names them before training starts:\n")
    data.x[[4_711, 90_210], 7], data.y[31_337] = np.nan, 1.5
    report = ours.check()
    print(report)
    assert {row for problem in report.problems for row in problem.samples} == {4711, 90210, 31337}


if __name__ == "__main__":
    main()
