"""The `castwise` command. Each subcommand parses its own options, and is imported only when run."""

import importlib
import os
import sys
from collections.abc import Sequence

_COMMANDS = {
    "explain": ("castwise._explain.command", "run a script and say where a wrong dtype was born"),
    "lint": ("castwise._lint.command", "find and fix ambiguous dtypes in source files"),
    "dtype": ("castwise._dtypes.command", "show what a dtype's name means in each library"),
}
_CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE has ended.


def _usage() -> str:
    commands = "\n".join(f"  {name:<9}{summary}" for name, (_, summary) in _COMMANDS.items())
    return (
        f"usage: castwise [--help] [--version] COMMAND ...\n\ncommands:\n{commands}\n\n"
        "Run `castwise COMMAND --help` for a command's options."
    )


def main(argv: Sequence[str] | None = None) -> int:
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
        if sys.stdout and not sys.stdout.closed:  # A script under `explain` may have closed it.
            sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again.
        return _CLOSED_PIPE
    return status


def _run(arguments: Sequence[str]) -> int:
    first, *rest = arguments or [""]
    if first == "--version":
        print("castwise", importlib.import_module("importlib.metadata").version("castwise"))
        return 0
    if first in _COMMANDS:
        status: int = importlib.import_module(_COMMANDS[first][0]).main(rest)
        return status
    if first in ("-h", "--help"):
        print(_usage())
        return 0
    problem = f"unknown command {first!r}" if first else "a command is required"
    print(f"{_usage()}\n\ncastwise: error: {problem}", file=sys.stderr)
    return 2
