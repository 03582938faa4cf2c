"""Train a classifier on scikit-learn's wine data, which arrives as float64."""

import torch
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import TensorDataset

from castwise import DataLoader


def main():
    torch.manual_seed(0)
    x, y = load_wine(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)
    scaler = StandardScaler().fit(x_train)
    train = TensorDataset(torch.tensor(scaler.transform(x_train)), torch.tensor(y_train))
    test = TensorDataset(torch.tensor(scaler.transform(x_test)), torch.tensor(y_test))
    model = nn.Sequential(nn.Linear(13, 32), nn.ReLU(), nn.Linear(32, 3))

    print("With torch.utils.data.DataLoader:")
    torchs = torch.utils.data.DataLoader(train, batch_size=64, shuffle=True)
    try:
        model(next(iter(torchs))[0])
    except RuntimeError as error:
        print(f"RuntimeError: {error}")

    print("\nWith castwise.DataLoader:")
    loader = DataLoader(train, batch_size=64, shuffle=True)
    print(loader.describe())
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(30):
        for features, labels in loader:
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(features), labels).backward()
            optimiser.step()

    right = sum((model(x).argmax(1) == y).sum().item() for x, y in DataLoader(test, 64))
    print(f"\nAccuracy on {len(test)} held-out wines: {right / len(test):.1%}")
    assert right / len(test) > 0.9


if __name__ == "__main__":
    main()
