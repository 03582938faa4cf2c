"""Draws the README's chart from a run's results."""

from pathlib import Path

from benchmarks.harness import OURS, Result

TARGET = Path(__file__).parent.parent / "docs" / "speed.svg"


def draw(results: list[Result]) -> Path:
    import matplotlib
    from matplotlib.figure import Figure

    # The best of our variants stands for each workload.
    bars: dict[str, float] = {}
    for result in results:
        if result.peer == "torch" and result.contender.startswith(OURS):
            bars[result.workload] = max(result.ratio, bars.get(result.workload, 0))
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
