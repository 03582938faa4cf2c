"""The extension module. Import it through `castwise._casting.native`, which sets it up.

A *form* is a type's code (its position in `TYPES`) followed by a shape. The three functions that
write a batch take the form that one sample is expected to have, and a contiguous CPU tensor of the
right size. They return the harm done, as bits, or else `UNEXPECTED` or `OUT_OF_RANGE`.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from torch import Tensor

Form: TypeAlias = tuple[int, ...]
Columns: TypeAlias = tuple[tuple[Any, ...], ...]

MAX_AXES: int
TYPES: tuple[str, ...]
INSTRUCTION_SETS: tuple[str, ...]
"""Those that this processor runs, best last."""

INEXACT: int
DAMAGED: int
UNDEFINED: int
"""A float lay outside an integer type, and zero was written in place of torch's result."""
UNEXPECTED: int
"""The input has another form, or is not natively readable. Nothing was written."""
OUT_OF_RANGE: int

def adopt_tensors(
    tensor: type, parameter: type, to_dlpack: Callable[[Any], object], exchange_api: object, /
) -> None:
    """Say what a tensor is. Without an exchange API, each is read through `to_dlpack`."""

def adopt_threads(gomp_parallel: int, limit: Callable[[], int], /) -> None:
    """Give the address of the OpenMP runtime's entry point, or 0 to use one thread."""

def round_float64_once(to_float16: bool, to_bfloat16: bool, /) -> None:
    """Choose for each whether float64 is rounded straight to it, or else through float32."""

def prefer_huge_pages(address: int, size: int, /) -> None: ...
def use_instruction_set(name: str, /) -> None: ...
def form_of(value: object, /) -> Form | None:
    """The form of a readable array, tensor, number or nested list."""

def is_plain_data(value: object, /) -> bool:
    """Whether it is surely only numbers, text and arrays, in lists, tuples and dicts."""

def convert(array: object, form: Form, out: Tensor, /) -> int:
    """`out[...] = array`."""

def gather(array: object, rows: object, form: Form, out: Tensor, positions: object, /) -> int:
    """`out[positions] = array[rows]`; all of `out` if `positions` is None."""

class Routine:
    """Gathers `rows` rows into `allocate()`. Labels are checked unless `classes` is negative."""

    def __init__(
        self, form: Form, rows: int, allocate: Callable[[], Tensor], classes: int, ignored: int, /
    ) -> None: ...

def gather_each(
    fields: tuple[Any, ...],
    columns: list[Any],
    take: type,
    otherwise: Callable[[Any, Any, Any], Any],
    indices: object,
    /,
) -> list[Any]:
    """For each column that is a `take`, its `.array[.rows]` by the field's `.routine`.

    Without a routine, or if anything is amiss, `otherwise(field, column, indices)` instead.
    """

class Chunks:
    """A column in several buffers. A row is one `item`, or as many as its offsets say.

    Each chunk is `(rows, values, offsets or None, first_bit)`, of contiguous NumPy arrays that are
    held. Offsets count from their first. Unless `first_bit` is -1, values are bools packed in bits.
    """

    def __init__(self, item: Form, chunks: list[Any], /) -> None: ...
    def measure(self, rows: object, /) -> tuple[bytes, int, int] | None:
        """The rows' lengths as int64, the least and the greatest. None if one cannot be found."""

    def gather(self, rows: object, out: Tensor, fill: Tensor | None, on_left: bool, /) -> int:
        """`out[i] = column[rows[i]]`. With a `fill`, rows may be shorter than those of `out`."""

    def texts(self, rows: object, decode: bool, /) -> list[Any] | None:
        """Rows of uint8 as bytes, or decoded from UTF-8. None if one cannot be found."""

def stack(samples: tuple[Any, ...], form: Form, out: Tensor, fill: Tensor | None, /) -> int:
    """`out[i] = samples[i]`. With a `fill`, samples may be shorter along their first axis."""

def all_fit(samples: tuple[Any, ...], form: Form, padded: bool, /) -> bool:
    """Whether `stack` would accept these samples."""

def alike_tensors(samples: tuple[Any, ...], form: Form, /) -> bool:
    """Whether all are plain CPU tensors of that form."""

def pick_integers(sequence: object, rows: object, cls: type, out: object, /) -> bool:
    """`out[i] = sequence[rows[i]]`. False unless each of those is there, and an int64 `cls`."""

def labels_fit(labels: Tensor, classes: int, ignored: int, /) -> bool:
    """Whether every int64 label is in `range(classes)` or equals `ignored`."""

def split_sequences(samples: tuple[Any, ...], width: int, /) -> Columns | None:
    """`zip(*samples)`, or None unless all are plain lists or tuples of that length."""

def split_dicts(samples: tuple[Any, ...], keys: tuple[Hashable, ...], /) -> Columns | None:
    """One column for each key, or None unless all are plain dicts with just those keys."""

def decide(pairs: Tensor, rules: Sequence[tuple[int, int]], out: Tensor, /) -> None:
    """Fill an int64 tensor by applying `rules`, each a modulus and a threshold, over and over.

    Each takes the next 32-bit word of `pairs`, or two if its modulus needs them. It gives the
    remainder if its threshold is negative, and otherwise whether the remainder lies below that.
    """

def take_integers(values: list[Any], rows: object, out: Tensor, /) -> bool:
    """`out[i] = values[rows[i]]`. False if a row is out of range or a value is not a plain int."""

class ImageKernel:
    """Steps that move the pixels of an image of bytes, and a table of what each byte becomes."""

    def __init__(
        self,
        channels_height_width: tuple[int, int, int],
        steps: Sequence[tuple[str, int, int, list[int]]],
        table: bytes,
        channels: int,
        element_size: int,
        guesses: Sequence[tuple[float, float, float]],
        /,
    ) -> None: ...
    @property
    def computes(self) -> bool:
        """Whether the guesses reproduce the table, so that arithmetic can replace looking up."""

    def run(
        self, images: object, channels_last: bool, rows: object, choices: object, out: Tensor, /
    ) -> int:
        """Write `images[rows]`, transformed. Returns 0, `UNEXPECTED` or `OUT_OF_RANGE`."""
