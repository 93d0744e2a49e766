"""The results as Markdown tables and as a chart."""

from html import escape

from benchmarks.peers.ratios import RATIOS
from benchmarks.tables import DATABASES, number, print_table

NAMES = ("turnlog", "floor", "Agents SDK", "LangGraph")


def print_tables(results):
    """Print the ratios and the figures behind them, and say whether a ratio misses its bound."""
    ratios = [
        [ratio.text, *(ratio.judge(database, parts[ratio.part]) for database, parts in results.items())]
        for ratio in RATIOS
        if all(ratio.part in parts for parts in results.values())
    ]
    missed = print_table(["Figure", *(DATABASES[database] for database in results)], ratios)
    absolute = [
        [DATABASES[database], title, *(number(values[name] * scale) if name in values else "" for name in NAMES)]
        for database, parts in results.items()
        for title, values, scale in _absolute(parts)
    ]
    if absolute:
        print_table(["", "", *NAMES], absolute)
    return missed


def _absolute(parts):
    if single := parts.get("single"):
        for kind in ("append", "load"):
            for size, times in single[kind].items():
                yield f"{kind} at {size:,}, ms", times, 1000
        yield "next transcript, ms", single["next"], 1000
        yield "disk, MB", single["disk"], 1e-6
    if "writers" in parts:
        yield "8 writers, appends/s", parts["writers"], 1
    if "http" in parts:
        yield "HTTP, requests/s (floor: bare handler)", parts["http"] | {"floor": parts["http"]["bare"]}, 1


def chart(results):
    """Bars for the longest conversation: one panel for each database and figure, each on its own linear scale."""
    shapes = []
    for row, (database, parts) in enumerate(results.items()):
        size = max(parts["single"]["append"])
        panels = [
            (f"append at {size:,} messages, ms", parts["single"]["append"][size], 1000),
            (f"load {size:,} messages, ms", parts["single"]["load"][size], 1000),
            ("8 writers, appends/s (more is better)", parts["writers"], 1),
        ]
        for column, (title, values, scale) in enumerate(panels):
            x, y = 16 + 320 * column, 28 + 140 * row
            shapes.append(f'<text x="{x}" y="{y}" font-weight="600">{DATABASES[database]}: {escape(title)}</text>')
            for index, name in enumerate(NAMES):
                top, width = y + 14 + 24 * index, 170 * values[name] / max(values.values())
                colour = "#0969da" if name == "turnlog" else "#afb8c1"
                shapes += [
                    f'<text x="{x}" y="{top + 13}">{name}</text>',
                    f'<rect x="{x + 80}" y="{top}" width="{width:.1f}" height="17" rx="2" fill="{colour}"/>',
                    f'<text x="{x + 86 + width:.1f}" y="{top + 13}">{number(values[name] * scale)}</text>',
                ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1000 {10 + 140 * len(results)}" role="img" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">\n'
        '<title>turnlog beside its peers</title>\n<rect width="100%" height="100%" rx="6" fill="#fff"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
