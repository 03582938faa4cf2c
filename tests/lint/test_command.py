import codecs
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from castwise._cli import main

DIRTY = "import numpy as np\nnp.ones(1, float)\n"
CLEAN = "import numpy as np\nnp.ones(1, np.float64)\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, data=DIRTY):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def places(capsys):
    return re.findall(r"^(.+ CW\d+) ", capsys.readouterr().out.replace(os.sep, "/"), re.MULTILINE)


def test_a_finding(capsys):
    path = write("a.py")
    assert main(["lint", "a.py"]) == 1
    assert capsys.readouterr() == (
        "a.py:2:12: CW001 Python's float is ambiguous: here it means float64 in NumPy. "
        "Write np.float64.\n",
        "1 finding in 1 file; --fix can fix 1.\n",
    )
    assert path.read_text() == DIRTY


@pytest.mark.parametrize("text", [CLEAN, "", "'\\d'"])
def test_a_clean_file(text, capsys):
    write("a.py", text)
    assert main(["lint", "a.py"]) == 0
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("arguments", [[], ["missing.py"], ["--fox", "."], ["--fix", ".", "no"]])
def test_misuse_changes_nothing(arguments):
    path = write("a.py")
    with pytest.raises(SystemExit) as caught:
        main(["lint", *arguments])
    assert caught.value.code == 2
    assert path.read_text() == DIRTY


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "head", "word"),
    [
        ("utf-8", "", "é日本🙂\u2028\x85\x0c"),
        ("utf-8-sig", "", "é日本"),
        ("latin-1", "# é -*- coding: latin-1 -*-\n", "éü\x85"),
        ("cp1251", "#!/usr/bin/env python\n# coding=cp1251\n", "тип"),
        ("shift_jis", "# coding: shift_jis\n", "表ソ"),
    ],
)
def test_a_fix_changes_no_other_byte(encoding, head, word, newline, capsys):
    def encoded(first, second):
        line = f"import numpy as np; x = '{word}', np.ones(1, {first}), np.ones( 2,{second} )"
        return f"{head}{line} \t# {word}\n\x0c\n\ny = 1".replace("\n", newline).encode(encoding)

    path = write("a.py", encoded("float", "'i8'"))
    assert main(["lint", "a.py"]) == 1
    assert places(capsys)[0] == f"a.py:{head.count(chr(10)) + 1}:{40 + len(word)}: CW001"
    assert main(["lint", "--fix", "a.py"]) == 0
    assert path.read_bytes() == encoded("np.float64", "'int64'")
    before = path.stat()
    assert main(["lint", "a.py", "--fix"]) == 0
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_what_a_fix_leaves_is_reported_where_it_now_is(capsys):
    write("a.py", "import numpy as np\nnp.ones(1, int), x.astype(int)\n")
    assert main(["lint", "--fix", "a.py"]) == 1
    assert places(capsys) == ["a.py:2:32: CW001"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"x = 1\ndef f(:\n", "a.py:2:7: CW000 cannot parse"),
        (b"x = 1\n\n\xe9 = 2\n", "a.py:3:1: CW000 cannot parse: byte 0xe9 is not utf-8"),
        (b"x = 1\0", "null bytes"),
        (b"# coding: klingon\n", "klingon"),
        (b"# coding: hex\n", "not a text encoding"),
        (codecs.BOM_UTF8 + b"# coding: latin-1\n", "encoding"),
        (DIRTY.encode("utf-16"), "save it as UTF-8"),
        pytest.param(b"1" + b"+1" * 100_000, "too deeply nested", id="deep"),
    ],
)
def test_a_file_that_does_not_parse_is_reported_and_the_rest_go_on(data, words, capsys):
    broken, other = write("a.py", data), write("b.py")
    assert main(["lint", "--fix", "."]) == 1
    assert words in capsys.readouterr().out
    assert (broken.read_bytes(), other.read_text()) == (data, CLEAN)


def test_a_notebook_does_not_pass_for_clean(capsys):
    write("a.ipynb", '{"cells": []}')
    assert main(["lint", "a.ipynb"]) == 1
    assert "cannot read a notebook" in capsys.readouterr().out


def test_folders_skip_environments_unless_named(capsys):
    for name in (
        "b.py",
        "env/a.py",
        "tools/a.py",
        "conda/a.py",
        ".tox/a.py",
        "x/site-packages/a.py",
    ):
        write(name)
    for name in ("tools/pyvenv.cfg", "conda/conda-meta/history", "notes.txt"):
        write(name)
    main(["lint", ".", "b.py"])
    assert places(capsys) == ["b.py:2:12: CW001", "env/a.py:2:12: CW001"]
    main(["lint", "tools"])
    assert places(capsys) == ["tools/a.py:2:12: CW001"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_fix_keeps_links_and_modes():
    real = write("real/script")
    real.chmod(0o751)
    Path("link.py").symlink_to(real)
    Path("loop").symlink_to(".")
    Path("dangling.py").symlink_to("nowhere")
    assert main(["lint", "--fix", "."]) == 0
    assert Path("link.py").is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == (CLEAN, 0o751)


def test_a_read_only_file_is_left(capsys):
    path = write("a.py")
    path.chmod(0o444)
    assert main(["lint", "--fix", "a.py"]) == 1
    assert "cannot write: the file is read-only" in capsys.readouterr().out
    assert path.read_text() == DIRTY


def test_a_failed_write_leaves_the_old_file_and_nothing_else(monkeypatch, capsys):
    def fail(handle):
        raise OSError(28, "No space left on device")

    path = write("a.py")
    monkeypatch.setattr(os, "fsync", fail)
    assert main(["lint", "--fix", "a.py"]) == 1
    assert places(capsys) == ["a.py:1:1: CW000", "a.py:2:12: CW001"]
    assert (os.listdir(), path.read_text()) == (["a.py"], DIRTY)


def test_the_pre_commit_hook_runs_the_linter():
    yaml = pytest.importorskip("yaml")
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    write("a.py")
    # Without site-packages, as it needs none.
    command = [sys.executable, "-S", Path(__file__).parents[2] / hook["entry"], "a.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "CW001" in done.stdout
