"""Each figure as a ratio within one run, beside the bound that it is meant to keep."""

from typing import NamedTuple


class Target(NamedTuple):
    text: str
    part: str
    ratio: object  # from that part's figures
    at_most: bool
    sqlite: float
    postgres: float


def _worst(kind, above, below, pick):
    """From 1,000 messages up, the size at which turnlog does worst."""
    return lambda f: pick(times[above] / times[below] for size, times in f[kind].items() if size >= 1000)


def _growth(by_size):
    sizes = sorted(size for size in by_size if size >= 1000)
    return by_size[sizes[-1]] / by_size[sizes[0]]


# fmt: off
TARGETS = [
    Target("append, times the floor", "single", _worst("append", "turnlog", "floor", max), True, 1.7, 1.8),
    Target("append, speed-up over the Agents SDK", "single",
           _worst("append", "Agents SDK", "turnlog", min), False, 1, 4),
    Target("append, speed-up over LangGraph", "single", _worst("append", "LangGraph", "turnlog", min), False, 4, 4),
    Target("append at 10,000 messages, times that at 1,000 (each against the floor)", "single",
           lambda f: _growth({size: t["turnlog"] / t["floor"] for size, t in f["append"].items()}), True, 1.2, 1.2),
    Target("transcript as Python objects with nothing cached, speed-up over the Agents SDK", "single",
           _worst("load", "Agents SDK", "turnlog", min), False, 1.3, 1.3),
    Target("next transcript as JSON bytes at 10,000 messages, speed-up over the same", "single",
           lambda f: f["next"]["Agents SDK"] / f["next"]["turnlog"], False, 10, 10),
    Target("disk at 10,000 messages, times the floor", "single",
           lambda f: f["disk"]["turnlog"] / f["disk"]["floor"], True, 1.5, 1.6),
    Target("8 writer processes, speed-up over the best peer", "writers",
           lambda f: f["turnlog"] / max(f["Agents SDK"], f["LangGraph"]), False, 1.8, 3),
    Target("HTTP appends, share of a bare FastAPI `def` handler's rate", "http",
           lambda f: f["turnlog"] / f["bare"], False, 0.4, 0.4),
    Target("first append from a new process at 10,000 messages, times that at 1,000", "cold", _growth, True, 1.5, 1.5),
    Target("an idle sweep over 1,000,000 closed calls, times one over 1,000", "idle", _growth, True, 2, 2),
    Target("reaping 10,000 stale calls, share of the append rate", "reaping",
           lambda f: f["reaped"] / f["appended"], False, 0.5, 0.5),
    Target("a server's peak MB after 100,000 conversations", "memory", lambda peak: peak / 1e6, True, 300, 300),
]
# fmt: on
