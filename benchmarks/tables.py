"""Markdown tables, as the benchmarks print them, and the bounds that their figures are held to."""

from typing import NamedTuple

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
MISSES = "misses"


class Bound(NamedTuple):
    least: float = 0
    most: float = float("inf")

    def judge(self, value):
        """The figure, and what it misses, if anything."""
        text = str(value) if isinstance(value, int) else number(value)
        if self.least <= value <= self.most:
            return text
        return f"{text} ({MISSES} ≥ {self.least})" if value < self.least else f"{text} ({MISSES} ≤ {self.most})"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def print_table(head, rows):
    """Print a table, and say whether a figure in it misses its bound."""
    lines = [f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows]]
    print(*lines, "", sep="\n", flush=True)
    return any(f"({MISSES} " in line for line in lines)
