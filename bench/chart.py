"""The chart of each workload's ratio to its fastest peer."""

import importlib
from pathlib import Path
from typing import Any

from bench import report
from bench.contenders import CONTENDERS
from bench.race import Race

TITLES = {"fits": "Standard workloads", "real": "Real tables"}
# Middle tones on no background can be read on light and dark pages.
INK, FASTER, SLOWER = "#737c87", "#3b8ad9", "#d9733b"
TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
WIDTH_INCHES, BAR_INCHES, PANEL_INCHES = 8, 0.22, 0.7
LABEL_ROOM = 2.5  # the axis ends this many times past the longest bar
STYLE = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],  # the default list is repeated in every label
    "svg.fonttype": "none",
    "svg.hashsalt": "speed",
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "axes.labelcolor": INK,
}


def draw_panel(axes: Any, races: list[Race]) -> None:
    for place, race in enumerate(races):
        if not (race.ratio and race.fastest_peer):
            axes.text(1, place, " failed", va="center")
            continue
        axes.barh(place, race.ratio - 1, 0.7, left=1, color=FASTER if race.ratio >= 1 else SLOWER)
        peer = CONTENDERS[race.fastest_peer.contender].title
        label = f"{report.format_ratio(race.ratio)} {peer}"
        end = max(1, race.ratio), place
        axes.annotate(label, end, (4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(races)), [race.workload for race in races])
    axes.set_ylim(len(races) - 0.4, -0.6)
    axes.axvline(1, color=INK, linewidth=1)
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_visible(False)


def draw(races: list[Race], path: Path) -> None:
    """Draws nothing if no workload of the summarised suites has a ratio."""
    panels = {suite: members for suite in TITLES if (members := report.races_of(suite, races))}
    ratios = [race.ratio for members in panels.values() for race in members if race.ratio]
    if not ratios:
        return
    bars = [len(members) for members in panels.values()]
    size = WIDTH_INCHES, BAR_INCHES * sum(bars) + PANEL_INCHES * len(bars)
    with importlib.import_module("matplotlib").rc_context(STYLE):
        figure = importlib.import_module("matplotlib.figure").Figure(size, layout="constrained")
        column = figure.subplots(len(bars), squeeze=False, height_ratios=bars)[:, 0]
        for axes, (suite, members) in zip(column, panels.items(), strict=True):
            axes.set_xscale("log")
            draw_panel(axes, members)
            axes.set_xticks(TICKS, [f"{tick:g}{report.TIMES}" for tick in TICKS])
            axes.minorticks_off()
            axes.set_xlim(0.95 * min(1, *ratios), LABEL_ROOM * max(1, *ratios))
            axes.set_title(TITLES[suite], loc="left", fontsize=11, fontweight="bold")
        column[-1].set_xlabel("Times as fast as the fastest peer, which is named")
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
