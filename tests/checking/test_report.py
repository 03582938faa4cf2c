"""How a report and the progress bar look: printed, on a terminal, and in a real kernel."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import castwise
from castwise import ArrayDataset, DataLoader
from tests.loading.twins import Opaque

MARKUP = "<img src=x onerror='alert(1)'>[bold]$a$ & \x1b[2J"
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(castwise.__file__).parent.parent)}
SLOW = """
import time, castwise
class Slow:
    def __len__(self): return 100
    def __getitem__(self, index): return time.sleep(0.01) or index / 7
loader = castwise.DataLoader(Slow(), 4)
"""


def small():
    x = np.array([[0.25, 1.5], [np.nan, 300], [2, 3], [4, 5]])
    return DataLoader(ArrayDataset(x=x, y=np.array([0, 1, 1, 1]), name=list("abcd")), 2).check()


def with_markup():
    class Hostile(Opaque):
        def __getitem__(self, index):
            if index == 1:
                raise ValueError(MARKUP)
            return {MARKUP: float("nan")}

    return DataLoader(Hostile(range(3)), 2).check()


def parsed(report):
    return ElementTree.fromstring(report._repr_html_().replace("<br>", "<br/>"))


def test_it_prints_as_a_table():
    assert str(small()).splitlines() == [
        "field     shape  source   delivered  min   max  nan  inf  fits     classes",
        '["x"]     (2,)   float64  float32    0.25  300  1    0    float16  -',
        '["y"]     ()     int64    int64      0     1    0    0    uint8    0: 1  1: 3',
        '["name"]  -      text     text       -     -    -    -    -        -',
        "",
        "1 problem in 4 samples.",
        "",
        'field ["x"], sample 1: it holds NaN, at element [0].',
        "  Fill in the missing values, or leave these samples out.",
        "  1 sample: 1",
    ]


def test_a_long_report_is_cut_short():
    report = DataLoader([dict.fromkeys(range(100), float("inf"))]).check()
    assert len(report.fields) == len(report.problems) == 100
    for shown in (str(report), report._repr_html_()):
        assert "40 more, in .fields" in shown and "80 more, in .problems" in shown


def test_the_page_has_a_histogram_for_each_field_of_numbers():
    page = parsed(small())
    assert len(list(page.iter("svg"))) == 2
    zeros, ones = list(page.iter("svg"))[1]
    assert 3 * float(zeros.get("height")) == float(ones.get("height"))


def test_users_text_stays_text():
    report = with_markup()
    page, shown = parsed(report), "<img src=x onerror='alert(1)'>[bold]$a$ & "
    assert not list(page.iter("img"))
    for text in (str(report), "".join(page.itertext())):
        assert text.count(shown) == 3 and "\x1b" not in text


def test_it_pickles_as_plain_data():
    pickled = pickle.dumps(small())
    assert b"castwise._" not in pickled
    assert (pickle.loads(pickled).fields, str(pickle.loads(pickled))) == (
        small().fields,
        str(small()),
    )


def test_progress_shows_only_on_a_terminal(capfd):
    namespace = {}
    exec(SLOW, namespace)
    namespace["loader"].check()
    assert capfd.readouterr() == ("", "")
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", SLOW + "loader.check()"]
    subprocess.run(
        command, stderr=theirs, env=ENVIRONMENT | {"TERM": "xterm"}, check=True, timeout=200
    )
    os.set_blocking(ours, False)
    shown = os.read(ours, 2**16).decode()
    os.close(ours), os.close(theirs)
    assert "Checking samples" in shown and "/100" in shown
    assert "\x1b[?25h" in shown  # The cursor is back.


def test_in_a_real_kernel(tmp_path):
    pytest.importorskip("ipykernel")
    manager = pytest.importorskip("jupyter_client.manager")
    kernel, client = manager.start_new_kernel(env=ENVIRONMENT | {"IPYTHONDIR": str(tmp_path)})

    def run(source):
        messages = []
        client.execute_interactive(source, output_hook=messages.append, timeout=200)
        assert not [message for message in messages if message["msg_type"] in ("error", "stream")]
        return [message["content"]["data"] for message in messages if "data" in message["content"]]

    try:
        *progress, cleared, report = run(SLOW + "loader.check()")
        (description,) = run("loader.describe()")
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert "<progress" in progress[-1]["text/html"] and cleared["text/html"] == ""
    assert "<svg" in report["text/html"]
    assert report["text/plain"].endswith("No problems in 100 samples.")
    assert description["text/plain"].splitlines()[0].split()[:2] == ["field", "shape"]
