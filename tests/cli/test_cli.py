import os
import re
import subprocess
import sys
import types

import pytest

from castwise._cli import main
from castwise._dtypes.table import FORMATS


def rows(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_dtype_shows_each_meaning_of_an_ambiguous_name(capsys):
    assert main(["dtype", "i8"]) == 0
    assert {
        '"i8" is ambiguous.',
        "int64 in numpy, jax_x64, arrow, pandas",
        "int32 in jax",
        "int8 in tvm, polars",
        "range -128 to 127",
        "torch_legacy torch.LongTensor",
    } <= set(rows(capsys))


def test_dtype_shows_width_range_and_precision(capsys):
    assert main(["dtype", "Half"]) == 0
    assert {
        '"Half" is float16.',
        "width 16 bits",
        "range -65504 to 65504",
        "precision 11 bits, 3.3 digits, eps 0.000977",
    } <= set(rows(capsys))


def test_dtype_describes_every_exact_name(capsys):
    for name in FORMATS:
        assert main(["dtype", name]) == 0
        assert rows(capsys)[0] == f'"{name}" is {name}.'


def test_dtype_suggests_a_name(capsys):
    assert main(["dtype", "flot32"]) == 2
    assert 'Did you mean "float32"' in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["cast"], ["--fix"]])
def test_misuse_shows_the_commands(arguments, capsys):
    assert main(arguments) == 2
    assert "usage: castwise" in capsys.readouterr().err


def test_help(capsys):
    assert main(["--help"]) == 0
    assert {"explain", "lint", "dtype"} <= set(capsys.readouterr().out.split())


def test_explain_gets_its_arguments_untouched(monkeypatch):
    seen = []
    command = types.SimpleNamespace(main=lambda arguments: seen.append(arguments) or 7)
    monkeypatch.setitem(sys.modules, "castwise._explain.command", command)
    assert main(["explain", "train.py", "--", "--help"]) == 7
    assert seen == [["train.py", "--", "--help"]]


@pytest.mark.parametrize("arguments", [["dtype", "float"], ["lint", __file__]])
def test_a_command_imports_no_framework(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "castwise", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "castwise._cli" in imported
    assert not imported & {"torch", "numpy", "rich"}


def test_version(capsys):
    assert main(["--version"]) == 0
    assert re.fullmatch(r"castwise \d+\.\d+\.\d+\n", capsys.readouterr().out)


@pytest.mark.parametrize("arguments", [["--help"], ["dtype", "float"], ["lint", "many.py"]])
def test_a_closed_pipe_ends_it_quietly(arguments, tmp_path):
    (tmp_path / "many.py").write_text("import numpy as np\n" + "np.ones(1, float)\n" * 999)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "castwise", *arguments]
    done = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert done.returncode and not done.stderr
