"""Reads the model-labelled scripts in `cases/`: a file, or a folder with a `train.py`.

`# born` marks the line of birth and `# acceptable` another fair answer. `# mended: CODE` gives the
line as it reads once the fault is cured.
"""

import re
from pathlib import Path

_LABELS = re.compile(r"  # (born|acceptable|mended: ).*")


class Case:
    def __init__(self, path):
        self.name = f"{path.parent.name}/{path.stem}"
        files = {p.name: p for p in path.glob("*.py")} if path.is_dir() else {"train.py": path}
        self._lines = {name: file.read_text().splitlines() for name, file in files.items()}

    @property
    def is_seeded(self):
        return any("manual_seed" in line for line in self._lines["train.py"])

    def marked(self, label):
        return [
            f"{name}:{number}"
            for name, lines in self._lines.items()
            for number, line in enumerate(lines, 1)
            if f"  # {label}" in line
        ]

    def write(self, folder, mended=False):
        """Without the labels, which must not help."""
        for name, lines in self._lines.items():
            text = "".join(f"{_unlabelled(line, mended)}\n" for line in lines)
            Path(folder, name).write_text(text)
        return folder


def _unlabelled(line, mended):
    cure = line.partition("  # mended: ")[2]
    if mended and cure:
        return line[: len(line) - len(line.lstrip())] + cure
    return _LABELS.sub("", line)


def cases(kind):
    return [Case(path) for path in sorted(Path(__file__).with_name("cases").glob(f"{kind}/*"))]


def apply(edits, folder):
    """As another tool would, from the JSON report."""
    for edit in sorted(edits, key=lambda edit: -edit["line"]):
        path = Path(folder, edit["file"])
        lines = path.read_text().splitlines()
        lines[edit["line"] - 1 : edit["end_line"]] = edit["text"].splitlines()
        path.write_text("\n".join(lines) + "\n")
