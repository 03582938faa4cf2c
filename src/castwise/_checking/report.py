"""What `DataLoader.check()` returns."""

from __future__ import annotations

from typing import Any

from castwise._checking import page, text
from castwise._checking.summaries import FieldSummary, Problem


class Report:
    """What is in a loader's data, and which samples would fail or train badly.

    It prints as a table, and a notebook shows it with a histogram of each field.

    Attributes:
        fields: For each field's path, such as `"[1]"`: its `source` and `delivered` dtypes,
            `least_shape`, `greatest_shape`, `min`, `max`, the counts `nan` and `inf`, the counts of
            its `classes` if it has few, and the `narrowest` dtype that holds it exactly.
        problems: Each has a `field`, a `count` of samples, the first 100 indices as `samples`, and
            a `message` with the cure.
    """

    __module__ = "castwise"

    def __init__(
        self, fields: dict[str, FieldSummary], problems: list[Problem], count: int, notes: list[str]
    ) -> None:
        self.fields = fields
        self.problems = problems
        self._count = count
        self._notes = notes

    @property
    def ok(self) -> bool:
        """Whether there is no problem."""
        return not self.problems

    def __repr__(self) -> str:
        return text.render(self.fields, self.problems, self._count, self._notes)

    def _repr_html_(self) -> str:
        return page.render(self.fields, self.problems, self._count, self._notes)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, so that a pickle names no private class."""
        fields = {path: vars(field) for path, field in self.fields.items()}
        return {**vars(self), "fields": fields, "problems": list(map(vars, self.problems))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.fields = {path: FieldSummary(**field) for path, field in state["fields"].items()}
        self.problems = [Problem(**problem) for problem in state["problems"]]
