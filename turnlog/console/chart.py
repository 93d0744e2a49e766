"""The geometry of the chart of aborts. Widths are percentages, so it fills any page and its text keeps its size."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from turnlog.console.queries.calls import AbortCounts

HEIGHT = 150  # of the plot, in pixels


class Bar(NamedTuple):
    at: int
    x: float
    hanging: float  # heights
    other: float
    reasons: list[tuple[str, int]]


class Chart(NamedTuple):
    height: int
    top: int  # the count at full height
    width: float  # of one step
    bars: list[Bar]
    ticks: list[tuple[float, int]]  # x and time
    tick_layout: str
    reasons: Counter[str]


def draw_chart(counts: AbortCounts) -> Chart:
    width = 100 / len(counts.by_step)
    top = _round_up(max(step.total() for step in counts.by_step))
    hour = 3_600_000_000
    tick_every = next(every for every in (hour // 4, 6 * hour, 24 * hour) if every >= 8 * counts.step)

    def height(count: int) -> float:
        return max(2, round(HEIGHT * count / top, 1)) if count else 0

    bars, ticks, reasons = [], [], Counter[str]()
    for index, step in enumerate(counts.by_step):
        at, x = counts.start + index * counts.step, round(index * width, 2)
        if step:
            bars.append(Bar(at, x, height(step["hanging"]), height(step.total() - step["hanging"]), step.most_common()))
            reasons.update(step)
        if at % tick_every == 0 and 2 < x < 98:
            ticks.append((x, at))
    return Chart(HEIGHT, top, round(width, 2), bars, ticks, "%b %d" if tick_every > 6 * hour else "%H:%M", reasons)


def _round_up(count: int) -> int:
    """Find an even, round number for the axis, so that its middle is whole too."""
    scale = 1
    while count > 10 * scale:
        scale *= 10
    return next(top for factor in (2, 3, 4, 6, 8, 10) if (top := factor * scale) >= count and top % 2 == 0)
