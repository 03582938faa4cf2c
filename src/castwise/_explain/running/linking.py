"""Gives rewritten code the two objects that it calls, which `compile` cannot take as constants."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from marshal import loads
from types import CodeType
from typing import Any, NamedTuple

from castwise._explain.findings import Place, Span
from castwise._explain.following.calls import Syntax
from castwise._explain.running import callees
from castwise._explain.running.gates import Gates
from castwise._explain.running.loops import Loop
from castwise._explain.running.sites import Site
from castwise._explain.running.unwinding import unwinding

SITES, GATES = "\0castwise sites", "\0castwise gates"
"""What stands for each object until the code is linked."""


class Rewritten(NamedTuple):
    """A file's code before it is linked. `marshal` can store all of it."""

    code: CodeType
    sites: bytes
    """For each site: its gates, its line, its operator, its span and the rest of its `Syntax`."""
    gates: int


class Sites:
    """Those of one file, as the attributes `s0`, `s1` and so on.

    Each is made on first use, because most of an imported package never runs.
    """

    RecursionError = RecursionError  # The user's module may have its own.
    keep, take = staticmethod(callees.keep), staticmethod(callees.take)
    named, unwinding = staticmethod(callees.named), staticmethod(unwinding)

    def __init__(self, filename: str, described: bytes, gates: Gates) -> None:
        self._filename, self._described, self._gates = filename, described, gates
        self._rows: list[Any] = []
        self.compile_plain: Callable[[], CodeType] | None = None
        """Compiles the same source without rewriting it."""

    def __reduce__(self) -> tuple[Any, ...]:  # For libraries that pickle functions by their code.
        return Sites, (self._filename, self._described, self._gates)

    def __getattr__(self, name: str) -> Site | Loop:
        if not (name[0] == "s" and name[1:].isdigit()):
            raise AttributeError(name)
        self._rows = self._rows or loads(self._described)
        gates, line, function, span, form, *facts = self._rows[int(name[1:])]
        place = Place(self._filename, line)
        if form == "loop":
            site: Site | Loop = Loop(place, self._gates, gates)
        else:
            syntax = Syntax(place, form, *facts)._replace(span=span and Span(place.file, *span))
            performs = vars(operator).get(f"__{function}__") or vars(builtins).get(function)
            site = Site(syntax, performs, self._gates, gates)
        setattr(self, name, site)
        return site


def link(rewritten: Rewritten, compile_plain: Callable[[], CodeType]) -> CodeType:
    gates = Gates(rewritten.gates)
    sites = Sites(rewritten.code.co_filename, rewritten.sites, gates)
    sites.compile_plain = compile_plain

    def linked(code: CodeType) -> CodeType:
        constants = list(code.co_consts)
        for position, constant in enumerate(constants):
            if type(constant) is CodeType:
                constants[position] = linked(constant)
            elif type(constant) is str and constant in (SITES, GATES):
                constants[position] = sites if constant == SITES else gates
        return code.replace(co_consts=tuple(constants))

    return linked(rewritten.code)
