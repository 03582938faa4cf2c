"""Draws the README's pictures from what the manual's own examples print: `make pictures`."""

import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).parent

# Rich's own template fetches a font, and draws a window around the text.
TEMPLATE = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {framed_width} {framed_height}">
<style>
text {{ font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
.{unique_id}-matrix {{ font-size: {char_height}px; }}
{styles}
</style>
<defs>{lines}</defs>
<rect width="100%" height="100%" rx="8" fill="#292929"/>
<g transform="translate(16, 12)" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def output_of(*arguments, folder):
    environment = {**os.environ, "FORCE_COLOR": "1"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def draw(name, command, output):
    text = Text.assemble((command, "bold green"), "\n", Text.from_ansi(output.strip()))
    lines = text.plain.splitlines()
    console = Console(record=True, width=max(map(len, lines)), file=io.StringIO())
    console.print(text)
    size = {"framed_width": 12.2 * console.width + 32, "framed_height": 24.4 * len(lines) + 32}
    template = re.sub(r"\{(framed_\w+)\}", lambda found: f"{size[found[1]]:.0f}", TEMPLATE)
    console.save_svg(str(DOCS / f"{name}.svg"), code_format=template, unique_id=name)


def main():
    with tempfile.TemporaryDirectory() as folder:
        script = re.search(r'"train.py"\n(.*?)```', (DOCS / "explain.md").read_text(), re.DOTALL)
        Path(folder, "train.py").write_text(script[1])
        output = output_of("-m", "castwise", "explain", "train.py", folder=folder)
        draw("explain", "$ castwise explain train.py", output[output.rindex("RuntimeError") :])

        output = output_of(DOCS.parent / "examples" / "planted_faults.py", folder=folder)
        draw("check", ">>> print(loader.check())", output.partition("\nWithout these")[0])


if __name__ == "__main__":
    main()
