"""Two ways in which a CSV file gives a frame that looks sound, and is not."""

from __future__ import annotations

import re
import warnings

from castwise._callers import users_stack_level
from castwise._tables.frames.libraries import Table
from castwise._tables.frames.values import is_empty


def check_alignment(table: Table, used: list[int], prefix: str = "") -> None:
    """Where rows have more cells than the header, pandas makes an index of the first ones."""
    last, index = len(table.names) - 1, table.index
    if index is None or any(index.names) or str(table.names[last]).startswith("Unnamed: "):
        return
    if not is_empty(table.read(last)):
        return
    message = (
        f"{prefix}column {table.names[last]!r}, row 0: the value is missing, as in every other "
        "row. If the file's rows end in a separator that its header lacks, pandas has made the "
        "first column the index and moved the others one name to the left: read it with "
        "index_col=False. Otherwise, leave the column out of the frame."
    )
    if last in used:
        raise ValueError(message)
    # Row numbers are no sign of it, but the first column of a file may hold just those.
    if index.tolist() != list(range(len(index))):
        warnings.warn(message, stacklevel=users_stack_level())


def warn_of_row_numbers(table: Table, features: list[int], prefix: str = "") -> None:
    """`to_csv` saves the index under an empty name, to which pandas gives one when it reads."""
    for name in (table.names[position] for position in features):
        unnamed = isinstance(name, str) and re.fullmatch(r"Unnamed: 0(\.\d+)*", name)
        if unnamed or (name == "" == table.names[0]):
            warnings.warn(
                f"{prefix}column {name!r} seems to hold the row numbers that were saved with the "
                "file, and is being used as a feature. Drop it, as with index_col=0 in read_csv, "
                "or name the columns to use in features=.",
                stacklevel=users_stack_level(),
            )
            return
