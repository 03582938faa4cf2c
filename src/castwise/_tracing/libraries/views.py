"""castwise's own views of a data set, such as `Batched`, which tracing sees through."""

from __future__ import annotations

from typing import Any

from castwise._provenance import definition, is_shipped, runs_shipped
from castwise._tables.views import View, WithKeys
from castwise._tracing.bytecode import RefusalError
from castwise._tracing.symbols import Varying
from castwise._tracing.trace import Library, Sample, Trace
from castwise._trees import places, sample_branch


def _fetch(trace: Trace, dataset: Any, index: Varying) -> Sample | None:
    filters = type(dataset) is WithKeys
    if not filters and not (
        runs_shipped(dataset, View, "__getitem__")
        and is_shipped(definition(type(dataset), "__getitems__"))
    ):
        return None
    sample = trace.fetch(trace.guards.attribute(dataset, "_dataset"), index)
    return _with_keys(trace, sample, dataset.keys) if filters else sample


def _with_keys(trace: Trace, sample: Sample, keys: frozenset[str]) -> Sample:
    layout = sample.layout
    if layout is None and trace.wanted.samples:
        raise RefusalError("may give dicts, from which the Trainer drops keys")
    if layout is None or layout.kind != "mapping":
        return sample
    kept = {
        key: child for key, child in zip(layout.keys, layout.children, strict=True) if key in keys
    }
    pairs = zip(places(layout), sample.fields, strict=True)
    fields = [slot for place, slot in pairs if place.keys[0] in keys]
    return Sample(sample_branch(kept, list(kept.values())), fields, sample.about)


LIBRARY = Library(fetch=_fetch)
