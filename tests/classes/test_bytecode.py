"""The bytecode machine against Python itself, for every known version on the PATH."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from castwise._graph.errors import UnprovenError
from castwise._tracing import bytecode
from castwise._tracing.bytecode import decoding
from tests.classes.support import lowered, make


@pytest.mark.parametrize("version", decoding.KNOWN_VERSIONS, ids=str)
def test_the_machine_computes_what_python_does(version):
    name = "python{}.{}".format(*version)
    python = sys.executable if version == decoding.VERSION else shutil.which(name)
    if python is None or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"{name} is not on the PATH")
    script = Path(__file__).with_name("walk_concretely.py")
    command = [python, "-I", "-B", script, Path(bytecode.__file__).parent]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert "walked" in done.stdout


def test_an_unknown_version_goes_per_sample(monkeypatch):
    monkeypatch.setattr(decoding, "VERSION", (3, 99))
    with pytest.raises(UnprovenError, match="version of Python"):
        lowered(make("self.x[i]"))
