"""The kernels and their torch twin, against `Tensor.to` and the rules in exact arithmetic."""

import warnings

import pytest
import torch

from castwise import CastError, PrecisionWarning, cast
from castwise._casting.checks import worst_loss
from castwise._casting.native import follow_torchs_rounding, kernels, supports
from tests.casting.values import (
    DAMAGED,
    FINE,
    INEXACT,
    NATIVE,
    assert_same_bits,
    edges,
    every_pattern,
    random_bits,
    verdict,
)

each_source = pytest.mark.parametrize("source", NATIVE, ids=str)


def run_kernel(values, target):
    out = torch.empty(values.shape, dtype=target)
    return out, kernels.convert(values, kernels.form_of(values), out)


def kernel_verdict(values, target):
    harm = run_kernel(values, target)[1]
    return DAMAGED if harm & kernels.DAMAGED else INEXACT if harm else FINE


def verdicts(values, target):
    pairs = zip(values.tolist(), values.to(target).tolist(), strict=True)
    return [verdict(value, result, values.dtype, target) for value, result in pairs]


def defined(values, target):
    """Without the floats that lie outside an integer type, for which no bits are promised."""
    if target.is_floating_point or target == torch.bool or not values.is_floating_point():
        return values
    info, wide = torch.iinfo(target), values.double()
    return values[(wide >= float(info.min)) & (wide < float(info.max + 1))]


@each_source
def test_kernels_give_torchs_bits(source, instruction_set):
    samples = [edges(source), random_bits(source, 4099, seed=1)]
    if source.itemsize == 2:
        samples.append(every_pattern(source))
    for target in NATIVE:
        for values in samples:
            values = defined(values, target)
            assert_same_bits(run_kernel(values, target)[0], values.to(target))


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_every_tie_between_two_halves_rounds_as_in_torch(half, instruction_set):
    _, ties, _ = neighbours_and_ties(half)
    for tie in ties.float(), -ties.float(), ties, -ties:
        for values in tie, tie.nextafter(tie * 2), tie.nextafter(tie * 0):
            assert_same_bits(run_kernel(values, half)[0], values.to(half))


def neighbours_and_ties(half):
    """Each finite value from zero up, the next one, which at last is inf, and the tie between."""
    finite = every_pattern(half)[2**15 :].double().isfinite().sum()
    values = every_pattern(half)[2**15 :][: finite + 1]
    wide = values.double()
    wide[-1] = 2 * wide[-2] - wide[-3]
    return values[:-1], (wide[:-1] + wide[1:]) / 2, values[1:]


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("once", [True, False])
def test_both_roundings_of_float64_are_right_under_any_torch(half, once, instruction_set, request):
    request.addfinalizer(follow_torchs_rounding)
    kernels.round_float64_once(once == (half == torch.float16), once == (half == torch.bfloat16))
    below, ties, above = neighbours_and_ties(half)
    even = ties.float().to(half)
    for step in 2**-52, 2**-40, 2**-26:
        for values, nearest in (ties * (1 - step), below), (ties, even), (ties * (1 + step), above):
            expected = nearest if once else even
            assert_same_bits(run_kernel(values, half)[0], expected)
            assert_same_bits(run_kernel(-values, half)[0], -expected)
    just_below_overflow = ties[-1:] * (1 - 2**-40)
    assert kernel_verdict(just_below_overflow, half) == (FINE if once else DAMAGED)


@each_source
def test_no_pair_is_left_to_torch(source):
    assert all(supports(source, target) for target in NATIVE)


@each_source
def test_kernels_judge_each_edge_wherever_it_lies(source, instruction_set):
    values = edges(source)
    for target in NATIVE:
        for position, expected in enumerate(verdicts(values, target)):
            block = torch.zeros(67, dtype=source)  # Vector lanes, then a scalar tail.
            block[position * 29 % 67] = values[position]
            assert kernel_verdict(block, target) == expected, (values[position], target)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_no_harmless_half_is_refused(half):
    values = every_pattern(half)
    for target in torch.bool, torch.uint8, torch.int32, torch.float16, torch.bfloat16:
        fine = torch.tensor([found == FINE for found in verdicts(values, target)])
        assert kernel_verdict(values[fine], target) == FINE
        assert all(kernel_verdict(one, target) == DAMAGED for one in values[~fine][::97])


@each_source
def test_cast_follows_the_table(source):
    """This also runs the torch twin, which has to find what a kernel reported."""
    values = edges(source)
    for target in NATIVE:
        expected = verdicts(values, target)
        fine = torch.cat([v for v, e in zip(values.split(1), expected, strict=True) if e == FINE])
        assert_same_bits(cast(fine, target), fine.to(target))
        assert worst_loss(fine, fine.to(target)) is None
        assert_same_bits(cast(values, target, lossy="ignore"), values.to(target))
        for value, found in zip(values, expected, strict=True):
            if found == DAMAGED:
                with pytest.raises(CastError):
                    cast(value, target)
            elif found == INEXACT:
                with pytest.warns(PrecisionWarning):
                    cast(value, target)


@each_source
def test_warn_delivers_torchs_values_with_one_warning(source):
    values = edges(source)
    for target in NATIVE:
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert_same_bits(cast(values, target, lossy="warn"), values.to(target))
        assert len(caught) == (set(verdicts(values, target)) != {FINE})
