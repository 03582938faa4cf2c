"""Two gloo ranks on loopback, started once by torchrun."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.frameworks.support import ROWS, run_python

IDS = 30


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    np.save(folder / "ids.npy", np.arange(IDS, dtype=np.float64))
    run_python(
        *("-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--standalone", "--local-addr=127.0.0.1"),
        *(Path(__file__).with_name("two_ranks.py"), folder),
        cwd=folder,
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    )
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("case", ["shards", "shards in workers"])
def test_each_epoch_deals_out_a_memory_map_afresh_as_torchs_sampler_does(ranks, case):
    first, second = (rank[case] for rank in ranks)
    for rank in (first, second):
        assert rank["ours"] == rank["torchs"]
        assert rank["ours"][0] != rank["ours"][1] != rank["ours"][2]
        assert rank["reads"] == 0
    for one, other in zip(first["ours"], second["ours"], strict=True):
        assert sorted(one + other) == list(range(IDS))


@pytest.mark.parametrize(
    "framework", ["ddp", "lightning", "fabric", "accelerate", "accelerate with Batched"]
)
def test_both_ranks_end_with_torchs_weights(ranks, framework):
    if framework not in ranks[0]:
        pytest.skip(f"{framework} is not installed")
    first, second = (rank[framework] for rank in ranks)
    assert first["ours"] == second["ours"] == first["torchs"] == second["torchs"]
    read_whole_batches = [rank["reads"] < ROWS // 2 for rank in (first, second)]
    assert read_whole_batches == [framework != "accelerate"] * 2
