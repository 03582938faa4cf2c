"""Turns a data set into a graph, by walking its `__getitem__` without running it."""

from castwise._tracing.datasets import trace

__all__ = ["trace"]
