"""The public exceptions and warnings."""

from typing import Any


class CastError(ValueError):
    """A cast would damage a value, or a field cannot become what its consumer needs.

    Attributes:
        field: The field's path, such as `'["label"]'`; empty if the batch is a single field.
        sample: The data set's index of the sample at fault.

    Each is None where it is not known.
    """

    __module__ = "castwise"
    field: str | None = None
    sample: Any = None

    def __init__(self, *args: object, field: str | None = None, sample: object = None) -> None:
        super().__init__(*args)
        if field is not None:  # Otherwise a subclass may have attributes of these names.
            self.field, self.sample = field, sample


class AmbiguousDTypeError(ValueError):
    """A dtype's name means different things in different libraries."""

    __module__ = "castwise"


class PrecisionWarning(UserWarning):
    """A cast lost information that probably mattered, such as the last digits of an ID."""

    __module__ = "castwise"


class AmbiguousDTypeWarning(UserWarning):
    """A policy settled an ambiguous dtype, and was asked to say where."""

    __module__ = "castwise"
