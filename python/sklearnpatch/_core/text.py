"""Durations, sizes and tables, as the log, the profile and the command line show them."""

from collections.abc import Collection, Sequence


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.{1 if seconds >= 1e-3 else 2}f} ms"


def format_bytes(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count / 1e3:.1f} kB"


def format_table(rows: Sequence[Sequence[str]], right_aligned: Collection[int] = ()) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def pad(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in right_aligned else cell.ljust(widths[column])

    lines = ("  ".join(pad(column, cell) for column, cell in enumerate(row)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
