"""Random lists of transforms: fused whole, and natively around an unknown one."""

import contextlib
import copy
import random
from collections import Counter

import pytest
import torch

pytest.importorskip("torchvision")
from torchvision import transforms as v1
from torchvision.transforms import v2

import castwise
from castwise._graph.errors import ReplayError, UnprovenError
from tests.classes.support import lowered, read
from tests.images.generate import Witness, any_images, any_steps
from tests.images.helpers import Images, Untraced, assert_fused, assert_same_bits, per_sample

FAILURES = (TypeError, ValueError, RuntimeError, IndexError)


def case(seed):
    rng = random.Random(seed)
    channels = rng.choice([1, 2, 3, 3, 3, 3, 3, 4])
    return rng, any_steps(rng, channels), any_images(rng, channels)


def whole_outcome(seed):
    rng, steps, images = case(seed)
    transform = rng.choice([v1, v2]).Compose(steps)
    rows = [rng.randrange(-7, 7) for _ in range(rng.randint(1, 9))]
    try:
        torch.manual_seed(0)
        per_sample(transform, images, rows, pil=True)
    except FAILURES:
        with pytest.raises((UnprovenError, ReplayError)):
            read(lowered(Images(images, transform, True)), rows, torch.Generator().manual_seed(0))
        return "raises"
    try:
        assert_fused(transform, images, pil=True, rows=rows)
    except (UnprovenError, ReplayError) as error:
        assert "unknown way" not in str(error)
        return "left"
    return "fused"


def mixed_outcome(seed):
    rng, steps, images = case(seed)
    for _ in range(rng.randint(0, 2)):
        steps.insert(rng.randint(0, len(steps)), Witness())
    transform, runs = rng.choice([v1, v2]).Compose([*steps, Witness()]), []
    for cls, options in (
        (torch.utils.data.DataLoader, {}),
        (castwise.DataLoader, {"dtypes": "keep"}),
    ):
        dataset = Untraced(images, copy.deepcopy(transform), pil=True)
        loader, batch = cls(dataset, 7, **options), None
        torch.manual_seed(0), random.seed(0)
        with contextlib.suppress(*FAILURES):
            (batch,) = loader
        seen = [step.seen for step in dataset.transform.transforms if type(step) is Witness]
        runs.append((batch, (seen, dataset.reads, torch.get_rng_state().tolist())))
    (theirs, expected), (ours, found) = runs
    assert found == expected
    if theirs is None:
        assert ours is None
        return "raises"
    assert_same_bits(ours, theirs)
    return "native" if "natively" in loader.describe() else "real"


def test_whole_batches(instruction_set):
    outcomes = Counter(whole_outcome(f"{instruction_set} {seed}") for seed in range(150))
    assert outcomes["fused"] > 75 and outcomes["raises"] > 5, outcomes


def test_known_transforms_around_unknown_ones():
    outcomes = Counter(map(mixed_outcome, range(150)))
    assert outcomes["native"] > 75, outcomes


@pytest.mark.parametrize(
    "turn", [v2.RandomRotation((90, 90)), v2.Lambda(lambda image: image.transpose(1, 2))]
)
def test_one_channel_that_lies_transposed_stays_so(turn):
    images, seen = torch.arange(7 * 25).reshape(7, 5, 5).byte().numpy(), []
    for cls in (torch.utils.data.DataLoader, castwise.DataLoader):
        steps = [v1.ToTensor(), turn, v2.Normalize([0.3], [0.7]), witness := Witness()]
        torch.manual_seed(0), random.seed(0)
        list(cls(Untraced(images, v2.Compose(steps), pil=True), 7))
        seen.append(witness.seen)
    assert seen[0] == seen[1]


@pytest.mark.soak
@pytest.mark.parametrize("outcome", [whole_outcome, mixed_outcome])
def test_many_more(outcome):
    assert len(Counter(map(outcome, range(1000, 2500)))) == 3
