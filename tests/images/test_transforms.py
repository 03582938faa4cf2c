"""Fused transforms against the transforms themselves, run sample by sample."""

import numpy as np
import pytest
import torch

pytest.importorskip("torchvision")
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from castwise._graph.errors import ReplayError, UnprovenError
from tests.classes.support import lowered, read
from tests.images.helpers import MEAN, STD, Images, assert_fused, noise


def augmented():
    crop_and_flip = [v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip()]
    return v1.Compose([*crop_and_flip, v1.ToTensor(), v1.Normalize(MEAN, STD)])


@pytest.mark.parametrize(
    "conversion",
    [[v1.ToTensor()], [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]],
    ids=["v1 divides", "v2 multiplies"],
)
def test_every_byte_has_torchvisions_bits(conversion, instruction_set):
    images = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 16, 16, 3)
    rng = np.random.default_rng(0)
    for mean, std in [(MEAN, STD), *rng.uniform(-2, 2, (30, 2, 3)).tolist()]:
        transform = v1.Compose([*conversion, v1.Normalize(mean, std)])
        assert_fused(transform, images, pil=False)


@pytest.mark.parametrize(
    ("mean", "std"),
    [
        (0.5, 0.25),
        (np.array(MEAN), np.array(STD, dtype=np.float32)),
        (torch.tensor(MEAN), torch.tensor(STD, dtype=torch.float64)),
        (torch.tensor(0.5), [np.float32(0.3)]),
        ([0, 1, 2], [1, 2, -3]),
        ([float("nan")], [float("inf")]),
        ([1e38], [1e-38]),
    ],
)
def test_normalize_takes_any_kind_of_numbers(mean, std):
    transform = v1.Compose([v1.ToTensor(), v1.Normalize(mean, std)])
    assert_fused(transform, noise(3, 8, 8, 3), pil=True)


GREY, COLOUR = noise(5, 9, 11), noise(5, 9, 11, 3)
PLANES = torch.from_numpy(noise(5, 3, 9, 11))
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)


@pytest.mark.parametrize(
    ("images", "parts"),
    [
        (GREY, [v1.ToTensor()]),
        (GREY[..., None], [v1.ToPILImage(), v1.RandomCrop(5), v1.ToTensor()]),
        (COLOUR, [v1.ToPILImage("RGB"), v1.RandomHorizontalFlip(), v1.ToTensor()]),
        (COLOUR, [v1.ToTensor(), v1.RandomCrop(9, 2), v1.Normalize(MEAN, STD)]),
        (COLOUR, [v2.ToImage(), v2.RandomCrop(7)]),
        (COLOUR, [v2.ToImage(), v2.ToDtype(torch.int64), v2.Pad(2, fill=3)]),
        (COLOUR, [v2.ToImage(), v2.ToDtype(torch.int16, scale=True), v2.Identity()]),
        (COLOUR, [v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float16, "others": None})]),
        (COLOUR, [v2.ToImage(), v2.Pad(1, fill={tv_tensors.Image: (1, 2, 3), "others": 9})]),
        (COLOUR, [v1.ToTensor(), v1.Resize(9), v2.Resize((9, 11))]),
        (PLANES, [v2.RandomCrop(9, 1), TO_FLOAT, v2.Normalize(MEAN, STD)]),
        (PLANES, [v2.ToPILImage(), v1.RandomVerticalFlip(), v1.ToTensor()]),
        (PLANES, [torch.nn.Sequential(v1.CenterCrop(4), v1.ConvertImageDtype(torch.float32))]),
        (PLANES[:, 0], [v1.ToPILImage(), v1.ToTensor()]),
        (PLANES[:, 0], [v2.ToImage(), TO_FLOAT]),
        (PLANES[:, 0], [TO_FLOAT]),
        (GREY, [v1.ToPILImage(), v1.Grayscale(3), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
        (GREY, [v2.ToImage(), v2.Pad(1, 5), v2.RGB(), v2.Pad(1, (1, 2, 3)), TO_FLOAT]),
        (GREY, [v2.ToImage(), TO_FLOAT, v2.Normalize(MEAN, STD)]),
        (GREY, [v1.ToTensor(), v1.Lambda(lambda x: x.view(-1))]),
        (GREY, [v1.ToTensor(), v1.Normalize(0.1, 0.3), torch.flatten]),
        (COLOUR, [v1.ToTensor(), lambda x: torch.reshape(x, (3, -1)).unsqueeze(0)]),
        (COLOUR, [v1.Compose([v1.ToTensor(), torch.nn.Identity()]), torch.nn.Flatten(0)]),
    ],
)
def test_arrays_and_tensors_given_directly(images, parts):
    assert_fused(v1.Compose(parts), images, pil=False)


@pytest.mark.parametrize(
    ("images", "parts", "reason"),
    [
        (COLOUR, [v1.ToTensor(), v1.GaussianBlur(3)], "leaves GaussianBlur to torchvision"),
        (COLOUR, [v1.ToTensor(), v1.RandomRotation(9, 2)], "it has interpolation='bilinear'"),
        (COLOUR, [v1.ToTensor(), v1.Resize(5, antialias=False)], "it has antialias=False"),
        (COLOUR, [v1.ToTensor(), lambda x: x.view(torch.int32)], "passes a value of type dtype"),
        (COLOUR, [v1.ToTensor(), torch.flatten, v1.CenterCrop(2)], "it is given a sample's Tensor"),
        (COLOUR, [v1.ToTensor(), v1.Pad(-1)], "it has padding=-1"),
        (COLOUR, [v1.ToPILImage(), v1.Pad(1, 300), v1.ToTensor()], "it has fill=300"),
        (COLOUR, [v1.ToPILImage("HSV"), v1.ToTensor()], "it has mode='HSV'"),
        (COLOUR, [v1.ToTensor(), v1.ToPILImage(), v1.ToTensor()], "channels of bytes"),
        (COLOUR, [v1.ToTensor(), v2.ToDtype(torch.uint8)], "it has dtype=torch.uint8"),
        (COLOUR, [v1.ToTensor(), v1.Normalize(0, 0)], "raise ValueError: std evaluated to zero"),
        (COLOUR, [v1.ToTensor(), v1.Normalize(torch.zeros(3, 9, 11), 1)], "it has mean"),
        (COLOUR, [v1.ToPILImage()], "returns a PIL image"),
        (COLOUR, [v1.RandomHorizontalFlip(), v1.ToTensor()], "it is given an array"),
        (COLOUR.astype(np.int16), [v1.ToTensor()], "int16, not uint8"),
        (np.ma.array(COLOUR), [v1.ToTensor()], "helpers.py, line"),
        (COLOUR[:, :0], [v1.ToTensor()], "it is given a sample's ndarray"),
        (PLANES, [v1.ToTensor()], "it is given a tensor"),
    ],
)
def test_anything_else_is_refused_with_its_reason(images, parts, reason):
    state = torch.get_rng_state()
    with pytest.raises(UnprovenError, match=reason) as refusal:
        lowered(Images(images, v1.Compose(parts), pil=False))
    assert len(str(refusal.value)) < 250
    assert torch.equal(torch.get_rng_state(), state)


def test_a_compose_that_contains_itself_is_refused():
    transform = v1.Compose([])
    transform.transforms.append(transform)
    with pytest.raises(UnprovenError, match="too deeply"):
        lowered(Images(COLOUR, transform, pil=True))


@pytest.mark.parametrize("api", [v1, v2])
@pytest.mark.parametrize("size", [(9, 11), (9, 5), (4, 11), (4, 5)])
def test_crops_draw_only_where_torchvision_does(api, size):
    assert_fused(v1.Compose([api.RandomCrop(size), v1.ToTensor()]), GREY, pil=True)


def test_tracing_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    lowered(Images(noise(2, 33, 35, 3), augmented(), pil=True))
    assert torch.equal(torch.get_rng_state(), state)


def test_the_default_dtype_decides_values_and_draws():
    images = noise(9, 32, 32, 3)
    single = assert_fused(augmented(), images, pil=True)
    try:
        torch.set_default_dtype(torch.float64)
        assert not single.unchanged()
        assert_fused(augmented(), images, pil=True)
        torch.set_default_dtype(torch.bfloat16)
        assert_fused(v1.ToTensor(), images, pil=True)
        with pytest.raises(UnprovenError, match="default dtype"):
            lowered(Images(images, augmented(), pil=True))
    finally:
        torch.set_default_dtype(torch.float32)


def test_other_global_settings_are_refused():
    with tv_tensors.set_return_type("TVTensor"), pytest.raises(UnprovenError, match="return_type"):
        lowered(Images(COLOUR, v2.ToImage(), pil=True))
    with torch.device("meta"), pytest.raises(UnprovenError, match="default device"):
        lowered(Images(COLOUR, v1.ToTensor(), pil=True))


def test_large_batches_split_over_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert_fused(augmented(), noise(201, 32, 32, 3), pil=True)
    finally:
        torch.set_num_threads(threads)


def test_a_read_only_memory_map(tmp_path):
    np.save(tmp_path / "images.npy", noise(6, 32, 32, 3))
    assert_fused(augmented(), np.load(tmp_path / "images.npy", mmap_mode="r"), pil=True)


def test_a_row_out_of_range_is_replayed():
    program = lowered(Images(COLOUR, v1.ToTensor(), pil=True))
    for row in (5, -6, 2**62):
        with pytest.raises(ReplayError):
            read(program, [0, row])


def test_a_batch_never_aliases_the_images():
    images = PLANES.clone()
    read(lowered(Images(images, v2.ToImage())), range(5)).zero_()
    assert torch.equal(images, PLANES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("api", [v1, v2])
def test_a_probability_right_beside_the_draw(api, dtype):
    torch.set_default_dtype(dtype)
    try:
        value = torch.rand(1, generator=torch.Generator().manual_seed(0)).item()
        for p in (value, np.nextafter(value, 0), np.nextafter(value, 1), value + 2**-24, 0, 1):
            flip = api.RandomHorizontalFlip(float(p))
            maybe = api.RandomApply([api.RandomVerticalFlip(1)], float(p))
            for first in (flip, maybe):
                assert_fused(v1.Compose([first, v1.ToTensor()]), COLOUR, pil=True)
    finally:
        torch.set_default_dtype(torch.float32)


def test_draws_that_outrun_the_generators_buffer():
    assert_fused(augmented(), noise(1, 32, 32, 3), pil=True, rows=[0] * 701)


def test_float_images():
    images = torch.rand(5, 3, 20, 23, generator=torch.Generator().manual_seed(0))
    parts = [v2.RandomResizedCrop(9), v1.ColorJitter(0.3, 0.3), v2.Normalize(MEAN, STD)]
    assert_fused(v1.Compose(parts), images, pil=False)
