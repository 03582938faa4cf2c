"""Draws the README's chart from a run's results."""

from pathlib import Path

from benchmarks.harness import Result

TARGET = Path(__file__).parent.parent / "docs" / "speed.svg"

# The recipes that people use, and one that gains nothing: how its name begins, and its label.
HEADLINES = {
    "TensorDataset, 100,000 x 11": "A table as a TensorDataset",
    "a class with self.x[i]": "A table in your own class",
    "windows of": "Windows of a time series",
    "datasets: 128 token ids, a mask": "Tokens in a Hugging Face Dataset",
    "datasets: 8 to 128 ids": "Tokens with DataCollatorWithPadding",
    "CIFAR10, crop + flip + ToTensor": "CIFAR10, crop and flip",
    "CIFAR10, crop + flip + ColorJitter": "CIFAR10 with ColorJitter",
    "CIFAR10, crop + flip, MixUp": "CIFAR10 with MixUp",
    "CIFAR10, crop + flip + Trivial": "CIFAR10 with TrivialAugmentWide",
    "photographs, RandomResizedCrop + flip": "JPEG photographs, RandomResizedCrop",
    "photographs, RandomResizedCrop + flip, with": "JPEG photographs with cache=",
    "a class over ready tensors": "A class over ready tensors",
}


def _best(results: list[Result], start: str) -> float:
    """Our best variant against torch, in the first workload whose name begins with `start`."""
    name = next(result.workload for result in results if result.workload.startswith(start))
    return max(r.ratio for r in results if r.workload == name and r.peer == "torch")


def draw(results: list[Result]) -> Path:
    import matplotlib
    from matplotlib.figure import Figure

    bars = {label: _best(results, start) for start, label in HEADLINES.items()}
    names = sorted(bars, key=bars.__getitem__)

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        figure = Figure(figsize=(9, 0.3 * len(names) + 0.9), layout="constrained")
        axes = figure.subplots()
        drawn = axes.barh(names, [bars[name] for name in names], color="#2b6cb0", log=True)
        labels = [f"{bars[name]:.{0 if bars[name] >= 10 else 1}f}x" for name in names]
        axes.bar_label(drawn, labels, padding=3)
        axes.axvline(1, color="#555555", linewidth=1)
        axes.set_xlim(0.7, max(bars.values()) * 1.6)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_xlabel("Speed of an epoch, relative to torch's DataLoader")
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(TARGET, metadata={"Date": None, "Creator": None})
    return TARGET
