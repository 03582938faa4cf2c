"""Data sets of castwise's own that show the samples of another, and that tracing sees through."""

from __future__ import annotations

from typing import Any

from torch.utils.data import Dataset


class View(Dataset[Any]):
    _dataset: Any

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        return self._dataset[index]

    def __getitems__(self, indices: Any) -> Any:
        if getattr(self._dataset, "__getitems__", None):
            return self._dataset.__getitems__(indices)
        return [self._dataset[index] for index in indices]


class WithKeys(View):
    """A sample that is a dict keeps only these keys."""

    def __init__(self, dataset: Any, keys: frozenset[str]) -> None:
        super().__init__(dataset)
        self.keys = keys

    def __getitem__(self, index: Any) -> Any:
        return self._filtered(self._dataset[index])

    def __getitems__(self, indices: Any) -> Any:
        return [self._filtered(sample) for sample in super().__getitems__(indices)]

    def _filtered(self, sample: Any) -> Any:
        if not isinstance(sample, dict):
            return sample
        return {key: value for key, value in sample.items() if key in self.keys}
