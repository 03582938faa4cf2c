"""Run by torchrun. Each rank writes down what it saw, for `test_distributed` to judge."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler

import castwise
from tests.frameworks.support import by_hand, calls_to, network, raw, train


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).tolist()


def compare(run, wrap=lambda data: data):
    """The weights that `run` trains with each loader, and how many single samples ours read."""

    def ours(model, **options):
        loss = nn.CrossEntropyLoss()
        return castwise.DataLoader(wrap(raw()), 5, model=model, loss=loss, **options)

    # First, so that the framework's slow imports are not also watched call by call.
    torchs = run(lambda model, **options: torch.utils.data.DataLoader(by_hand(), 5, **options))
    with calls_to(castwise.ArrayDataset.__getitem__) as calls:
        result = run(ours)
    return {"ours": weights(result), "torchs": weights(torchs), "reads": calls["__getitem__"]}


def shards(folder, **options):
    dataset = castwise.ArrayDataset(np.load(folder / "ids.npy", mmap_mode="r"))
    sampler = DistributedSampler(dataset)
    loader = castwise.DataLoader(dataset, 4, sampler=sampler, dtypes=("int64",), **options)
    seen = {"ours": [], "torchs": []}
    with calls_to(castwise.ArrayDataset.__getitem__) as calls:
        for epoch in range(3):
            sampler.set_epoch(epoch)
            seen["ours"].append(torch.cat([ids for (ids,) in loader]).tolist())
            seen["torchs"].append(list(sampler))
    return {**seen, "reads": calls["__getitem__"]}


def with_ddp(make_loader):
    model = DistributedDataParallel(network())
    loader = make_loader(model, sampler=DistributedSampler(raw()))
    if dist.get_rank() == 0 and isinstance(loader, castwise.DataLoader):
        loader.describe()  # A probe on one rank alone must not wait for the other.
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        train(model, loader)
    return model


def with_lightning(make_loader):
    from tests.frameworks.test_lightning import Classifier, trainer

    module = Classifier()
    running = trainer(devices=2, strategy="ddp", limit_val_batches=0)
    running.fit(module, make_loader(module, shuffle=True))
    return module


def with_fabric(make_loader):
    from lightning import Fabric

    fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    model = fabric.setup(network())
    loader = fabric.setup_dataloaders(make_loader(model, shuffle=True))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in [*loader, *loader]:
        optimizer.zero_grad()
        fabric.backward(nn.functional.cross_entropy(model(x), y))
        optimizer.step()
    return model


def with_accelerate(make_loader):
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True), network()
    model, loader = accelerator.prepare(model, make_loader(model, shuffle=True))
    return train(train(model, loader), accelerator.skip_first_batches(loader, 2))


def main(folder):
    dist.init_process_group("gloo")
    results = {
        "shards": shards(folder),
        "shards in workers": shards(folder, num_workers=1, persistent_workers=True),
        "ddp": compare(with_ddp),
    }
    if find_spec("lightning"):
        results.update(lightning=compare(with_lightning), fabric=compare(with_fabric))
    if find_spec("accelerate"):
        results["accelerate"] = compare(with_accelerate)
        results["accelerate with Batched"] = compare(with_accelerate, castwise.Batched)
    (folder / f"{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()
    os._exit(0)  # A gloo thread that is at work while Python shuts down can abort the process.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
