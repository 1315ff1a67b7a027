"""A table of groups and their sizes."""

from cwfast.data.reading import keys
from cwfast.data.reading.column import text
from cwfast.data.reading.files import Source, load, stack
from cwfast.data.reading.numbers import read_numbers
from cwfast.data.reading.request import Request


def read_size_file(source: Source) -> dict[str, float]:
    """Read the columns "group" and "size" or "population"; or else the only two, in that order."""
    table = stack(load(source, Request(), [[]]))
    if len(table.headers) == 2 and table.headers[1].isdecimal():
        table = stack(load(source, Request(header=False), [[]]))
    sizes = [name for name in ("size", "population") if table.has(name)]
    if table.has("group") and sizes:
        group, size = table.positions(["group", sizes[0]], "size_file")
    elif len(table.headers) == 2:
        group, size = (1, 0) if table.index_columns else (0, 1)
    else:
        raise ValueError(f"{source}: sizes need two columns, or columns named 'group' and 'size'")
    (groups,) = keys.filled(table, keys.key_columns(table, group, "size_file"), "group")
    keys.refuse_repeats(table, [groups])
    return dict(zip(map(text, groups.values), read_numbers(table, [size], None)[:, 0], strict=True))
