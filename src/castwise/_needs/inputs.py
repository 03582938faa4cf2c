"""What the operation that consumes an input asks of it."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from castwise import _dtypes
from castwise._needs.fit import Field, Fit

INDEX_DTYPES = (torch.int32, torch.int64)


def is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


@dataclass(frozen=True)
class InputNeed:
    dtype: torch.dtype
    consumer: str
    """Such as "Linear (fc1)"."""
    lookup: bool = False
    """Whether it is an embedding's index, for which int32 does as well as int64."""
    may_be_scaled: bool = False
    """Whether the model may have scaled the input by the time it is consumed."""
    holds_integers: bool = False
    """Whether the model also reads part of it as integers, as in `embed(x[:, 0].long())`."""

    def fit(self, field: Field) -> Fit:
        if self.lookup:
            return Fit(
                field.dtype if field.dtype in INDEX_DTYPES else self.dtype,
                f"{self.consumer} needs indices",
                f"{self.consumer} needs whole indices. "
                "For continuous values, use a layer such as Linear.",
            )
        wanted = _dtypes.dtype(self.dtype)
        reason = f"{self.consumer} needs {wanted}"
        is_image = field.dtype == torch.uint8 and len(field.shape) > 1
        if is_image and is_inexact(self.dtype) and not self.may_be_scaled:
            refusal = (
                f"{reason}, and only you know whether these uint8 values should be scaled. "
                "To scale them to 0..1, divide by 255 in the data set, as ToTensor() and "
                f'ToDtype(scale=True) do. To keep 0..255, give the field "{wanted}" in dtypes=. '
                'If your loop converts them itself, give it "keep".'
            )
            return Fit(self.dtype, reason, refusal=refusal)
        rounds = field.dtype.is_floating_point and field.dtype.itemsize > self.dtype.itemsize == 2
        if self.holds_integers and rounds:
            refusal = (
                f"{reason}, but the model also reads integers from this field, and {wanted} would "
                "round the larger ones. Deliver them as a field of their own. If they are all "
                f'small, give the field "{wanted}" in dtypes=.'
            )
            return Fit(self.dtype, reason, refusal=refusal)
        advice = f"{reason}. Change the data to fit, or choose the field's dtype with dtypes=."
        return Fit(self.dtype, reason, advice)
