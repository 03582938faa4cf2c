"""The version of pickled state, and the reading of pickles that are older than versions.

A pickle names public classes only, and its state is a flat dict of plain data with a version. It
is flat because subclasses edit it in a `__getstate__` of their own.

Release 0.1.0 pickled private objects. Their names are kept alive here, and they are read only as
records of attributes, so the classes that bore those names are free to change or go.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import castwise

VERSION = 1
_VERSION_KEY = "_castwise_version"

State = dict[str, Any]


def versioned(state: Mapping[str, Any]) -> State:
    return {**state, _VERSION_KEY: VERSION}


def current(owner: object, pickled: Mapping[str, Any]) -> State:
    """The state that was pickled for `owner`, in the form that this version writes."""
    state = dict(pickled)
    version = state.pop(_VERSION_KEY, 0)
    if version > VERSION:
        raise ValueError(
            f"This {type(owner).__name__} was pickled by a newer castwise, in format {version}, "
            f"and the installed one reads formats up to {VERSION}. Upgrade castwise to load it."
        )
    return state if version else _from_records(state)


class Record:
    """What pickle makes of a private object whose class is gone."""


_RELEASED_NAMES = {
    "castwise._loading.array_dataset": ("ArrayDataset",),
    "castwise._loading.memory_maps": ("MappedView",),
    "castwise._loading.rules": ("Rules",),
    "castwise._loading.trials": ("Study",),
    "castwise._needs.inputs": ("InputNeed",),
    "castwise._needs.losses": ("Loss",),
    "castwise._needs.needs": ("Needs",),
    "castwise._needs.roles": ("Parameters",),
    "castwise._needs.targets": ("Reshape", "TargetNeed"),
}


def provide_released_names(package: str) -> None:
    """Let pickle find every name in `package` that a pickle of release 0.1.0 may ask for.

    The package calls this as it is imported, which pickle does before it looks for a module in
    it. A class that still has its old name serves as a record too, as long as it has a `__dict__`
    and no `__setstate__`.
    """
    for path, names in _RELEASED_NAMES.items():
        if path.rpartition(".")[0] != package:
            continue
        if path not in sys.modules and importlib.util.find_spec(path) is None:
            sys.modules[path] = ModuleType(path)
        module = importlib.import_module(path)
        for name in names:
            vars(module).setdefault(name, getattr(castwise, name, Record))


def _from_records(state: State) -> State:
    """Version 1 from release 0.1.0. What a subclass took from `vars(self)` passes unchanged."""
    if type(state.get("_columns")) is tuple:
        state["_columns"] = tuple(
            vars(column) if isinstance(column, Record) else column for column in state["_columns"]
        )
    if isinstance(state.get("_rules"), Record):
        rules = vars(state["_rules"])
        state["_rules"] = {**rules, "needs": _needs(rules["needs"])}
    return state


def _needs(needs: Any) -> State | None:
    if needs is None:
        return None
    fields = vars(needs)
    return _plain(
        "needs",
        needs,
        parameters=_plain("parameters", fields["parameters"]),
        inputs=tuple((path, _plain("input", need)) for path, need in fields["inputs"]),
        target=_target(fields["target"]),
    )


def _target(target: Any) -> State | None:
    if target is None:
        return None
    fields = vars(target)
    loss, reshape = _plain("loss", fields["loss"]), _plain("reshape", fields["reshape"])
    return _plain("target", target, loss=loss, reshape=reshape)


def _plain(kind: str, record: Any, **migrated: Any) -> State | None:
    """As `_needs.to_plain` writes an object of this kind."""
    return None if record is None else {kind: {**vars(record), **migrated}}
