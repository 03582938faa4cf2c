"""The linter's work grows as the file does. Work is counted in lines of Python run, not timed."""

import sys

import pytest

from tests.lint.helpers import findings, fixed

HEAD = "import castwise, numpy as np, torch\nx = x0 = np.ones(1)\nf0 = np.ones\n"
# The text before, the part that is repeated with i counting up and j = i + 1, and the text after.
SHAPES = {
    "a name that feeds itself": ("", "x = x.astype(float) + x\n", ""),
    "a chain of arrays": ("", "x{j} = x{i}.astype(float)\n", ""),
    "a chain of aliases": ("", "f{j} = f{i}; f{j}(1, float)\n", ""),
    "a name with many paths": ("", "f = np.f{i}; f(dtype=float)\n", ""),
    "paths that feed themselves": ("m = np\n", "m = m.a{i}; m.ones(dtype=float)\n", ""),
    "plain findings": ("", "np.ones(1, float)\n", ""),
    "one line": ("[", "('é', np.ones(1, float)), ", "]  # noqa: E501"),
    "f-strings": ("", "f'{{x}}', np.ones(1, float)\n", ""),
    "torch beside castwise": ("", "torch.ones(1, dtype=float)\n", ""),
    "imports": ("", "import numpy as np, m{i}; y.astype(float), x.astype(float)\n", ""),
    "globals": ("def f():\n", " global x; x = x.astype(float)\n", ""),
    "functions": ("", "def g{i}():\n return x.astype(float)\n", ""),
}


def text_of(shape, count):
    before, part, after = SHAPES[shape]
    return HEAD + before + "".join(part.format(i=i, j=i + 1) for i in range(count)) + after


def work(text):
    count = 0

    def tick(*_):
        nonlocal count
        count += 1
        return tick

    before = sys.gettrace()
    sys.settrace(tick)
    try:
        fixed(text)
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("shape", SHAPES)
def test_four_times_the_file_is_about_four_times_the_work(shape):
    assert len(findings(text_of(shape, 40))) >= 40
    assert work(text_of(shape, 160)) < 4.5 * work(text_of(shape, 40))


def test_every_link_of_a_long_chain_is_fixed():
    text = text_of("a chain of arrays", 2000)
    assert fixed(text) == text.replace("float", "np.float64")


def test_a_circle_of_names_means_the_same_from_each_of_them():
    text = HEAD + "a = np; a = b; b = a\na.ones(1, 'float'), b.ones(1, 'float')"
    assert fixed(text) == text.replace("float", "float64")


@pytest.mark.parametrize("shape", ["a name with many paths", "paths that feed themselves"])
def test_a_name_with_too_many_meanings_to_follow_is_not_fixed(shape):
    assert fixed(text_of(shape, 50)) == text_of(shape, 50)
