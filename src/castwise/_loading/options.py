"""Where a loader keeps the options that it adds to torch's.

Lightning rebuilds a loader from the public attributes that are named like its arguments, so each
option is one. But programs written for release 0.1.0 may use the names of later options, such as
`device`, for attributes of their own. So a later option owns its name only where it is given.

These functions write to `vars(loader)`, because Lightning records assignments and replays them.
"""

from __future__ import annotations

from typing import Any

from castwise import _needs
from castwise._collating.collate import Collate, state_of
from castwise._loading.state import LoaderState

_RELEASED = frozenset({"dtypes", "model", "loss", "pad", "lossy"})
_GIVEN = "_castwise_given"


def keep(loader: Any, dataset: object, collate_fn: object, **options: Any) -> None:
    """`dataset` and `collate_fn` are the loader's arguments of those names."""
    rebuilt = _loader_being_rebuilt(dataset, collate_fn)
    options = {
        name: value
        for name, value in options.items()
        if name in _RELEASED or not (value is None or _is_users_own(rebuilt, name, value))
    }
    for name, value in options.items():
        if getattr(loader, name, value) is not value:
            raise TypeError(
                f"{type(loader).__name__} has a `{name}` of its own, but castwise.DataLoader keeps "
                f"its {name}= option under that name. Rename yours, or pass it on as {name}=."
            )
    vars(loader).update(options)
    vars(loader)[_GIVEN] = tuple(name for name in options if name not in _RELEASED)


def is_option(loader: object, name: str) -> bool:
    """Whether the loader's attribute of this name is castwise's."""
    return name in _RELEASED or name in vars(loader).get(_GIVEN, ())


def given(loader: object, name: str) -> Any:
    """The value of an option, or None where it was not given."""
    return vars(loader).get(name) if is_option(loader, name) else None


def all_given(loader: object) -> dict[str, Any]:
    return {name: value for name, value in vars(loader).items() if is_option(loader, name)}


def roles(loader: object) -> _needs.Options:
    return _needs.Options.parse(*(given(loader, name) for name in _needs.Options._fields))


def _loader_being_rebuilt(dataset: object, collate_fn: object) -> object | None:
    """A framework that rebuilds a loader passes its data set and its own `Collate` back."""
    state = state_of(collate_fn) if type(collate_fn) is Collate else None
    loader = state.loader() if isinstance(state, LoaderState) else None
    return loader if loader is not None and loader.dataset is dataset else None


def _is_users_own(rebuilt: object | None, name: str, value: object) -> bool:
    """Lightning passes on the user's own attribute too, now that an argument has its name."""
    return rebuilt is not None and not is_option(rebuilt, name) and vars(rebuilt).get(name) is value
