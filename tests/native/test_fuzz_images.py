"""The image kernels on random steps, sizes and layouts: no stray access, and one result.

The portable loops are the twin here. tests/images compares all of them with torchvision.
"""

import contextlib

import numpy as np
import pytest
import torch

from castwise._casting.native import kernels
from tests.native.generate import Output, as_array, pick, random_rows

ROUNDS = 150
SIDES = (1, 2, 3, 7, 8, 15, 16, 17, 28, 32, 33, 65, 130)
UNIFORM = {"fuses_uniform": 1, "excludes_high": 1}
COIN = {"threshold": 2**23, "draws_doubles": 0}


def random_step(rng, channels, element):
    def flag():
        return rng.integers(2)

    size = {"height": pick(rng, SIDES), "width": pick(rng, SIDES)}
    fill = np.full(channels, 7, np.uint8 if element == 1 else np.float32).tobytes()
    box = {"share": (0.02, 1), "log_aspect": (-1, 1), "aspect": (0.4, 2.7), **UNIFORM}
    library = rng.integers(element == 4, 3)
    colors = {"library": library, "fused": flag(), "sum_lanes": 8, **UNIFORM}
    warp = {"degrees": (-180, 180), "v2": flag(), "like_pillow": (pillow := flag()), **UNIFORM}
    warp |= {"fuses_grid": flag(), "fuses_scaling": flag()}
    margins = {side: rng.integers(9) for side in ("top", "bottom", "left", "right")}
    how = {"filter": rng.integers(4), "like_pillow": pillow, "order": rng.integers(3)}
    steps = {
        "pad": {**margins, **size, "border": rng.integers(4), "mirrors_once": flag()},
        "center_crop": size,
        "random_crop": {**size, "v2": flag()},
        "random_flip": {**COIN, "vertical": flag()},
        "random_area": box,
        "random_erase": COIN | box,
        "resize": {**size, **how, "shorter": 0, "longest": 0, "unfused_block": pick(rng, (0, 4))},
        "random_rotation": {**warp, "expand": pillow and flag()},
        "random_affine": {**warp, "scale": (0.1, 9), "shift_x": (-1, 1), "shear_y": (-60, 60)},
    }
    if channels in (1, 3):
        ranges = dict.fromkeys(("brightness", "contrast", "saturation"), (0, 3))
        steps["color_jitter"] = {**colors, **ranges, "hue": (-0.5, 0.5)}
    name = pick(rng, [*steps, "resize"])
    return name, {key: np.ravel(value).tolist() for key, value in steps[name].items()}, fill


def random_table(rng, channels):
    if rng.random() < 0.5:
        dtype = pick(rng, (np.uint8, np.int16, np.float32, np.float64))
        table, guesses = rng.integers(100, size=(channels, 256)).astype(dtype), []
    else:
        table = np.tile((np.arange(256, dtype=np.float32) * 0.5 - 3) * 0.25, (channels, 1))
        guesses = [0.5, pick(rng, (3, 4)), 0.25] * channels  # A wrong guess must be dropped.
    return table, ("look_up", {"element": [table.itemsize], "guesses": guesses}, table.tobytes())


def drawn(steps, shape, element, samples):
    program, state = kernels.ImageProgram(shape[0], element, steps), torch.Generator().get_state()
    found = kernels.draw_images([(program, [shape[1:]])], samples, state, np.exp, abs)
    return found and found[0]


def test_random_programs(rng):
    chosen = pick(rng, kernels.INSTRUCTION_SETS[1:] or kernels.INSTRUCTION_SETS)
    for _ in range(ROUNDS):
        shape, element = (
            (pick(rng, (1, 3, 3, 4)), pick(rng, SIDES), pick(rng, SIDES)),
            pick(rng, (1, 1, 4)),
        )
        steps = [random_step(rng, shape[0], element) for _ in range(rng.integers(4))]
        images = rng.integers(256, size=(3, *shape), dtype=np.uint8)
        images = images if element == 1 else images / np.float32(255)
        table, look_up = random_table(rng, shape[0]) if element == 1 else (None, None)
        plain = drawn(steps, shape, element, 2)
        if plain is None:
            continue
        draws, rows = (
            drawn(steps + [look_up] * (element == 1), shape, element, 2),
            random_rows(rng, 3, 2),
        )
        expected = []
        kernels.use_instruction_set(kernels.INSTRUCTION_SETS[0])
        for sample, row in enumerate(rows):
            planes = np.empty(plain.shape_of(sample), images.dtype)
            plain.render(sample, images[row], planes, 0, channels_last=False)
            looked_up = (
                planes if table is None else table[np.arange(shape[0])[:, None, None], planes]
            )
            expected.append(torch.tensor(looked_up))

        kernels.use_instruction_set(chosen)
        last = bool(rng.integers(2))
        stored = as_array(rng, images.transpose(0, 2, 3, 1) if last else images)
        if draws.shape:
            out = Output((2, *draws.shape), expected[0].dtype)
            assert draws.render_rows(stored, last, rows, out.tensor) == 0
            assert out.holds(torch.stack(expected)), steps
        top, left, height, width = draws.box(0)
        part = as_array(rng, images[rows[0], :, top : top + height, left : left + width])
        out = Output(expected[0].permute(1, 2, 0).shape, expected[0].dtype)
        draws.render(0, part, out.tensor, 0, top, left, channels_last=False, interleave=True)
        assert out.holds(expected[0].permute(1, 2, 0)), steps


def test_settings_of_any_size_are_refused_or_harmless(rng):
    image = np.zeros((3, 9, 17), np.uint8)
    for _ in range(ROUNDS * 4):
        name, settings, fill = random_step(rng, 3, 1)
        odd = pick(rng, (-1, 0, 1e-300, 0.5, 2**31, -(2**31), 1e300, np.inf, np.nan))
        settings[pick(rng, list(settings))] = pick(rng, ([], [odd], [odd, odd], [0, odd]))
        with contextlib.suppress(ValueError):
            steps = [(name, settings, pick(rng, (fill, fill, fill[1:])))]
            if draws := drawn(steps, image.shape, 1, 1):
                out = Output(draws.shape, torch.uint8)
                draws.render(0, image, out.tensor, 0, channels_last=False)
                assert out.holds(out.tensor)


@pytest.mark.parametrize(
    "step",
    [
        ("turn", {}, b""),
        ("look_up", {"element": [1], "guesses": []}, bytes(255)),
        ("look_up", {"element": [3], "guesses": []}, bytes(768)),
        ("look_up", {"element": [1], "guesses": []}, bytes(512)),
        ("normalize", {"mean": [0], "std": [1]}, b""),
        ("center_crop", {"height": [9], "width": [9]}, b""),
        ("random_crop", {"height": [0], "width": [1], "v2": [0]}, b""),
    ],
)
def test_steps_that_do_not_fit(step):
    with pytest.raises(ValueError):
        drawn([step], (1, 3, 4), 1, 1)


def test_rendering_checks_every_argument():
    draws, rows = drawn([], (1, 3, 4), 1, 2), np.array([1, -2])
    images, out = np.ones((2, 3, 4), np.uint8), torch.zeros(2, 3, 4, dtype=torch.uint8)
    assert draws.render_rows(images[:, :2], True, rows, out) == kernels.UNEXPECTED
    assert draws.render_rows(images.view(np.int8), True, rows, out) == kernels.UNEXPECTED
    assert draws.render_rows(images[:1], True, rows, out) == kernels.OUT_OF_RANGE
    for wrong in (out[:1], out.float(), out.transpose(1, 2)):
        with pytest.raises(ValueError, match="output"):
            draws.render_rows(images, True, rows, wrong)
    with pytest.raises(ValueError, match="cover"):
        draws.render(0, images[0, 1:], out, 0)
    assert not out.any()
