"""Each row of docs/torch-errors.md: the example fails so, it is explained, and the cure works."""

import re
from pathlib import Path

import pytest
import torch

PAGE = (Path(__file__).parents[2] / "docs" / "torch-errors.md").read_text()
SETUP = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
ROWS = re.findall(r"^\| `(.+?)` \| .+ \| `(.+)` \| `(.+)` \|$", PAGE, re.MULTILINE)


def test_every_row_is_read():
    assert len(ROWS) == len(re.findall(r"^\| `", PAGE, re.MULTILINE)) > 30


@pytest.mark.parametrize(("message", "example", "cure"), ROWS, ids=[row[1] for row in ROWS])
def test_a_row(explain, message, example, cure):
    pytest.importorskip("pandas")
    result = explain(f"{SETUP}{cure}\nprint('cured')\n{SETUP}{example}")
    assert result.out == "cured\n", result.err
    if torch.__version__.startswith("2.14."):
        assert message in result.err
    elif result.status == 0:
        pytest.skip("this version of torch accepts it")
    assert [finding["kind"] for finding in result.findings] == ["error"], result.err
    assert result.origin
