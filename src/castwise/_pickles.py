"""The version of pickled state, and the reading of pickles that are older than versions.

A pickle names public classes only, and holds plain data with a version. An object's state stays a
flat dict of its attributes, because subclasses edit it, or take `vars(self)` in its place.

Release 0.1.0 pickled private objects. Their names are kept alive here, and they are read only as
records of attributes, so the classes that bore those names are free to change or go.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Self

import castwise

VERSION = 1
_VERSION_KEY = "_castwise_version"

State = dict[str, Any]


def versioned(state: Mapping[str, Any]) -> State:
    return {**state, _VERSION_KEY: VERSION}


def current(owner: object, pickled: Mapping[str, Any]) -> State:
    """The state that was pickled for `owner`, unless it is newer than this version can read."""
    state = dict(pickled)
    if (version := state.pop(_VERSION_KEY, 0)) > VERSION:
        raise ValueError(
            f"This {type(owner).__name__} was pickled by a newer castwise, in format {version}, "
            f"and the installed one reads formats up to {VERSION}. Upgrade castwise to load it."
        )
    return state


def as_dict(plain: State) -> tuple[Any, ...]:
    """For `__reduce__`: a private object is pickled as a dict, from which its owner rebuilds it."""
    # As items, not arguments, because a value may lead back to the object.
    return dict, (), None, None, iter(versioned(plain).items())


class Record:
    """What pickle makes of a private object whose class is gone. Pickles may name this too."""

    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls)

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


_RELEASED_NAMES = {
    "castwise._loading.array_dataset": ("ArrayDataset",),
    "castwise._loading.memory_maps": ("MappedView",),
    "castwise._loading.rules": ("Rules", "_FloatsOnly"),
    "castwise._loading.trials": ("Study",),
    "castwise._needs.inputs": ("InputNeed",),
    "castwise._needs.losses": ("Loss",),
    "castwise._needs.needs": ("Needs",),
    "castwise._needs.roles": ("Parameters",),
    "castwise._needs.targets": ("Reshape", "TargetNeed"),
    # Caches, which only a subclass of Collate that pickles `vars(self)` has stored.
    "castwise._loading.batcher": ("Batcher",),
    "castwise._loading.field": ("FieldCaster", "Step"),
    "castwise._loading.layout": ("Branch", "Place"),
    "castwise._loading.notices": ("Alarm", "Decision", "Passed", "Reporter"),
    "castwise._needs.fit": ("Fit",),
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


def column(pickled: Any) -> Any:
    """A column of an `ArrayDataset`, in the plain form of version 1."""
    return vars(pickled) if isinstance(pickled, Record) else pickled


def take_collate_state(collate: object) -> State:
    """Removes the pickled state from a `Collate`, and returns it as version 1 writes it."""
    own = vars(collate)
    if "_castwise" in own:
        return current(collate, own.pop("_castwise"))
    for cache in "_process", "_unpickled", "_reporter", "_batcher":
        own.pop(cache, None)
    rules = vars(own.pop("_rules"))
    rules = {**rules, "needs": _needs(rules["needs"])}
    return {"rules": rules, "collate_fn": own.pop("_collate_fn")}


def has_loader_state(loader: object) -> bool:
    return "_castwise" in vars(loader) or "_castwise_study" in vars(loader)


def take_loader_state(loader: object) -> State:
    """Removes the pickled state from a `DataLoader`, and returns it as version 1 writes it."""
    own = vars(loader)
    if "_castwise" in own:
        return current(loader, own.pop("_castwise"))
    study = vars(own.pop("_castwise_study"))
    fingerprint = study["_fingerprint"]
    if fingerprint is not None:
        default, weights, loss, *settings = fingerprint
        fingerprint = (default, weights, _plain("loss", loss), *settings)
    return {"awaits_batch": study["awaits_batch"], "fingerprint": fingerprint}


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
