"""What a model's inputs and a loss's target need to be."""

from castwise import _pickles
from castwise._needs.bounds import Bounds
from castwise._needs.fit import Field, Fit
from castwise._needs.needs import Needs
from castwise._needs.plain import from_plain, to_plain
from castwise._needs.random_state import untouched_random_state
from castwise._needs.roles import Options
from castwise._needs.studying import check, fingerprint, needs_a_sample, study

__all__ = [
    "Bounds",
    "Field",
    "Fit",
    "Needs",
    "Options",
    "check",
    "fingerprint",
    "from_plain",
    "needs_a_sample",
    "study",
    "to_plain",
    "untouched_random_state",
]

_pickles.provide_released_names(__name__)
