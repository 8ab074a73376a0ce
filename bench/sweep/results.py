"""The sweep's figures: kept in a file, a line for each call, and summarised by family."""

import json
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.sweep.grid import family_of

ALLOWED_SHARE = 1.1
ALLOWED_SECONDS = 1e-4


@dataclass(frozen=True)
class Result:
    name: str
    ours: float
    sklearn: float
    sklearn_stopped: bool

    @property
    def ratio(self) -> float:
        return self.sklearn / self.ours

    @property
    def too_slow(self) -> bool:
        return self.ours > max(self.sklearn * ALLOWED_SHARE, self.sklearn + ALLOWED_SECONDS)

    def __str__(self) -> str:
        return (
            f"{self.ours * 1e3:>10.3f} {self.sklearn * 1e3:>11.3f} "
            f"{'>' if self.sklearn_stopped else ' '}{self.ratio:>6.2f}x  {self.name}"
            f"{'  TOO SLOW' if self.too_slow else ''}"
        )


HEADING = f"{'ours, ms':>10} {'sklearn, ms':>11} {'ratio':>8}  call:rows, training table"


def load(path: Path) -> dict[str, Result]:
    """Of a call's several lines, the last counts."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {result.name: result for result in (Result(**json.loads(line)) for line in lines)}


def append(path: Path, result: Result) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(json.dumps(asdict(result)), file=file)


def summarise(results: list[Result]) -> str:
    groups = defaultdict(list)
    for result in results:
        groups[family_of(result.name), "fit" if ").fit" in result.name else "query"].append(result)
    row = "{:<20} {:<6} {:>6} {:>8} {:>9} {:>7} {:>7}  {}"
    lines = [row.format("family", "", "calls", "stopped", "too slow", "median", "worst", "at")]
    for labels, group in sorted(groups.items()):
        worst = min(group, key=lambda result: result.ratio)
        counts = len(group), sum(r.sklearn_stopped for r in group), sum(r.too_slow for r in group)
        median = statistics.median(result.ratio for result in group)
        lines.append(
            row.format(*labels, *counts, f"{median:.2f}", f"{worst.ratio:.2f}", worst.name)
        )
    return "\n".join(lines)
