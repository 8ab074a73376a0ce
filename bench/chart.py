"""The chart of each workload's ratio to its fastest peer."""

import importlib
from pathlib import Path
from typing import Any

from bench import report
from bench.libraries import LIBRARIES
from bench.runner import WorkloadResult

TITLES = {"fits": "Standard workloads", "real": "Real tables"}
# Middle tones on no background can be read on light and dark pages.
INK, FASTER, SLOWER = "#737c87", "#3b8ad9", "#d9733b"
TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
WIDTH_INCHES, BAR_INCHES, PANEL_INCHES = 8, 0.22, 0.7
LABEL_MARGIN = 2.5  # the axis ends this many times past the longest bar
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


def draw_panel(axes: Any, results: list[WorkloadResult]) -> None:
    for position, result in enumerate(results):
        if not (result.ratio and result.fastest_peer):
            axes.text(1, position, " failed", va="center")
            continue
        axes.barh(
            position,
            result.ratio - 1,
            0.7,
            left=1,
            color=FASTER if result.ratio >= 1 else SLOWER,
        )
        peer = LIBRARIES[result.fastest_peer.library].title
        label = f"{report.format_ratio(result.ratio)} {peer}"
        end = max(1, result.ratio), position
        axes.annotate(label, end, (4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(results)), [result.workload for result in results])
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.axvline(1, color=INK, linewidth=1)
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_visible(False)


def draw(results: list[WorkloadResult], path: Path) -> None:
    """Draws nothing if no workload of the summarised suites has a ratio."""
    panels = {suite: members for suite in TITLES if (members := report.results_of(suite, results))}
    ratios = [result.ratio for members in panels.values() for result in members if result.ratio]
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
            axes.set_xlim(0.95 * min(1, *ratios), LABEL_MARGIN * max(1, *ratios))
            axes.set_title(TITLES[suite], loc="left", fontsize=11, fontweight="bold")
        column[-1].set_xlabel("Times as fast as the fastest peer, which is named")
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
