"""`pytest --castwise`. Pytest imports this in every run, so it loads nothing until asked."""

from __future__ import annotations

from typing import Any


def pytest_addoption(parser: Any) -> None:
    parser.getgroup("castwise").addoption(
        "--castwise",
        action="store_true",
        help="say where a wrong dtype was born, in the report of each failing test",
    )


def pytest_load_initial_conftests(early_config: Any) -> None:
    if early_config.known_args_namespace.castwise:
        from castwise._explain.testing import Explainer

        early_config.pluginmanager.register(Explainer(early_config), "castwise-explainer")
