"""What makes `explain` cheap must not make it wrong: the cache, and code that runs as written."""

import os

import pytest

from castwise._explain.running.gates import RUNS_BEFORE_PLAIN
from tests.explain.test_command import ENVIRONMENT, EXPLAIN, findings, run

HELPER = "import numpy as np\nlevel = np.full(1, 200, np.uint8) + {}\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delitem(ENVIRONMENT, "PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delitem(ENVIRONMENT, "PYTHONPYCACHEPREFIX", raising=False)
    (tmp_path / "train.py").write_text("import helper\nprint(helper.level[0])\n")
    (tmp_path / "helper.py").write_text(HELPER.format(99))
    assert run(tmp_path, *EXPLAIN, "train.py")[1] == "43\n"
    return tmp_path


def test_a_cached_module_is_followed_and_python_ignores_it(project):
    (entry,) = (project / "__pycache__").iterdir()
    written = entry.stat().st_mtime_ns
    assert run(project, *EXPLAIN, "train.py")[1] == "43\n"
    assert [finding["origin"]["file"] for finding in findings(project)] == ["helper.py"]
    assert (entry.suffix, entry.stat().st_mtime_ns) == (".castwise", written)
    assert run(project, "train.py") == (0, "43\n", "")


def test_an_edit_of_the_same_size_and_time_is_seen(project):
    helper = project / "helper.py"
    old = helper.stat()
    helper.write_text(HELPER.format(11))
    os.utime(helper, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert run(project, *EXPLAIN, "train.py") == (0, "211\n", "")


def test_a_truncated_entry_is_made_again(project):
    (entry,) = (project / "__pycache__").iterdir()
    entry.write_bytes(entry.read_bytes()[:60])
    assert run(project, *EXPLAIN, "train.py")[:2] == (0, "43\n")
    assert len(findings(project)) == 1


def test_a_helper_that_ran_as_written_is_followed_once_it_gets_arrays(explain):
    result = explain(f"""
        n = {2 * RUNS_BEFORE_PLAIN}
        def add(a, b):
            return a + b
        for i in range(n):
            add(i, 1)
        add(np.full(2, 200, np.uint8), 100)
    """)
    assert result.origin == "train.py:3"
