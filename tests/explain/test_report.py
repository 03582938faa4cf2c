"""What is said, and when nothing is."""

import io

import pytest

from castwise._explain.findings import Finding, Place, Row
from castwise._explain.render import show


def test_the_wording_of_an_error(explain):
    result = explain("""
        n = 8
        X = np.random.rand(n, 3)
        data = TensorDataset(torch.from_numpy(X))
        for (x,) in DataLoader(data, 4):
            nn.Linear(3, 1)(x)
    """)
    assert result.err.endswith("""
Linear (train.py:5) got float64 input, but its weights are float32.
  born     train.py:2   X = np.random.rand(n, 3)                    NumPy makes float64 by default
  passed   train.py:3   data = TensorDataset(torch.from_numpy(X))
  batched  train.py:4   for (x,) in DataLoader(data, 4):            field [0]
  failed   train.py:5   nn.Linear(3, 1)(x)
Fix: add .astype(np.float32) at train.py:2, or use castwise.DataLoader.
  - X = np.random.rand(n, 3)
  + X = np.random.rand(n, 3).astype(np.float32)
""")
    (finding,) = result.findings
    assert (finding["kind"], finding["found"], finding["wanted"]) == ("error", "float64", "float32")
    assert [step["line"] for step in finding["trail"]] == [3, 4, 5]


def test_a_shape_fault_names_no_dtype(explain):
    (finding,) = explain("F.mse_loss(torch.rand(4, 1), torch.rand(4))").findings
    assert (finding["fault"], finding["found"], finding["wanted"]) == ("broadcast", None, None)


def test_an_error_comes_before_the_silent_faults(explain):
    result = explain("x = torch.tensor([300]).byte()\nx.mean()")
    assert [finding["kind"] for finding in result.findings] == ["error", "silent"]


def test_an_origin_that_was_not_seen_is_not_guessed(explain):
    (finding,) = explain("exec('x = torch.ones(2).double()')\nnn.Linear(2, 1)(x)").findings
    assert (finding["found"], finding["origin"], finding["trail"]) == ("float64", None, [])


@pytest.mark.parametrize("ending", ["raise", "raise OSError('failed') from error", "exit(2)"])
def test_an_error_is_explained_however_it_ends_the_run(explain, ending):
    result = explain(f"""
        x = torch.ones(2).double()
        try:
            nn.Linear(2, 1)(x)
        except RuntimeError as error:
            {ending}
    """)
    assert result.origin == "train.py:1"


@pytest.mark.parametrize(
    "failure",
    [
        "nn.Linear(3, 1)(torch.ones(2, 2))",
        "torch.ones(2, 3) + torch.ones(4).double()",
        "torch.cat([torch.ones(2, 3), torch.ones(2, 4).long()])",
        "nn.Embedding(2, 2)(torch.tensor([5]))",
        "F.cross_entropy(torch.ones(2, 2), torch.tensor([0, 7]))",
        "F.cross_entropy(torch.ones(2, 2), torch.tensor([[0], [1]]))",
        "nn.Linear(2, 1)(np.ones(2))",
        "torch.arange(4).view(3)",
        "torch.arange(4).item()",
        "torch.arange(4).sum(dtype='long')",
        "torch.arange(4).flaot()",
        "range(torch.arange(4))",
        "np.arange(4) + None",
        "np.ones(3)[5]",
        "torch.ones(2, requires_grad=True).double().numpy()",
        "next(iter(DataLoader([torch.ones(1), torch.ones(2).long()], 2)))",
        "raise TypeError('expected dtype float32, got float64')",
    ],
)
def test_an_unrelated_error_passes_through_untouched(explain, failure):
    source = f"n = 1\n{failure}"
    result = explain(source)
    assert (result.status, result.findings) == (1, [])
    assert result.err == explain(source, traced=False).err


def test_a_model_can_be_converted_by_swapping_its_tensors(explain):
    result = explain("""
        torch.__future__.set_swap_module_params_on_conversion(True)
        print(nn.Linear(2, 1).double().weight.dtype)
    """)
    assert (result.status, result.out) == (0, "torch.float64\n")


def shown(folder, source, stream):
    path = folder / "train.py"
    path.write_text(source, encoding="utf-8")
    show([Finding("error", "dtype", "[red]x", "[/y]", (Row("born", Place(str(path), 1)),))], stream)
    stream.seek(0)
    return stream.read()


def test_source_is_text_and_never_markup(tmp_path):
    text = shown(tmp_path, "x[bold] = ':smile:[/]'  # \x1b[31m", io.StringIO())
    assert "x[bold] = ':smile:[/]'" in text
    assert "[red]x" in text
    assert "Fix: [/y]" in text
    assert "\x1b" not in text


def test_a_terminal_gets_colour(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1;31m[red]x" in shown(tmp_path, "x = 1", Terminal())


def test_a_stream_that_cannot_encode_the_source_still_gets_the_report(tmp_path):
    assert "? = 1" in shown(tmp_path, "é = 1", io.TextIOWrapper(io.BytesIO(), "ascii"))
