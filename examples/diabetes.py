"""Regression on scikit-learn's diabetes frame, with no cast and no reshape.

The frame is float64 and its target has shape (N,). The model is float32 and predicts (N, 1).
Casting by hand would mend the crash but let MSELoss broadcast, which leaves R² near 0.
"""

import torch
from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score
from torch import nn

from castwise import ArrayDataset, DataLoader

torch.manual_seed(0)
data = ArrayDataset.from_frame(load_diabetes(as_frame=True).frame, target="target")
model = nn.Sequential(nn.BatchNorm1d(10), nn.Linear(10, 1))
criterion = nn.MSELoss()
loader = DataLoader(data, 64, shuffle=True, model=model, loss=criterion, reshape=True)
print(loader.describe())

optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
for _ in range(100):
    for x, y in loader:
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()

x, y = next(iter(DataLoader(data, len(data), model=model.eval(), loss=criterion, reshape=True)))
with torch.no_grad():
    print(f"R² on the training data: {r2_score(y, model(x)):.3f}")
