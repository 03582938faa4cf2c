"""`check()` finds faults that are planted in scikit-learn's breast cancer table, before training.

Left to training, one would turn the loss into NaN, and another would raise in mid-epoch.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from torch import nn
from torch.utils.data import Subset

from castwise import ArrayDataset, DataLoader

frame = load_breast_cancer(as_frame=True).frame
frame.loc[[31, 407], "mean texture"] = np.nan  # Two measurements were never made.
frame.loc[118, "mean area"] = np.inf  # A division by zero.
frame.loc[250, "worst radius"] = 1_700_000_001  # A timestamp in the wrong column.
frame.loc[[12, 333, 568], "target"] = -1  # Someone's code for "unknown".

data = ArrayDataset(frame.drop(columns="target").to_numpy(), frame["target"].to_numpy())
needs = {"model": nn.Linear(30, 2), "loss": nn.CrossEntropyLoss()}
report = DataLoader(data, 32, shuffle=True, **needs).check()
print(report)

# A problem lists its first 100 samples, which here are all of them.
bad = {sample for problem in report.problems for sample in problem.samples}
assert bad == {31, 407, 118, 250, 12, 333, 568}

clean = Subset(data, [row for row in range(len(data)) if row not in bad])
print(f"\nWithout these {len(bad)} rows:\n")
print(DataLoader(clean, 32, shuffle=True, **needs).check())
