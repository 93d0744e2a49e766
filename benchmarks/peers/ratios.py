"""Each figure as a ratio within one run, and the bounds that catch some of them getting worse."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.tables import Bound

ANY = Bound()


class Ratio(NamedTuple):
    text: str
    part: str
    of: Callable  # that part's figures
    sqlite: Bound = ANY
    postgres: Bound = ANY

    def judge(self, database, figures):
        return getattr(self, database).judge(self.of(figures))


def _worst(kind, above, below, pick):
    """From 1,000 messages up, the size at which turnlog does worst."""
    return lambda f: pick(times[above] / times[below] for size, times in f[kind].items() if size >= 1000)


def _growth(by_size):
    sizes = sorted(size for size in by_size if size >= 1000)
    return by_size[sizes[-1]] / by_size[sizes[0]]


def _flat(text, part, of):
    """A cost that must not grow with the data. The bound leaves room for noise."""
    return Ratio(text, part, of, Bound(most=1.5), Bound(most=1.5))


# fmt: off
RATIOS = [
    Ratio("append, times the floor", "single", _worst("append", "turnlog", "floor", max)),
    Ratio("append, speed-up over the Agents SDK", "single", _worst("append", "Agents SDK", "turnlog", min),
          sqlite=Bound(least=0.7), postgres=Bound(least=2.5)),
    Ratio("append, speed-up over LangGraph", "single", _worst("append", "LangGraph", "turnlog", min)),
    _flat("append at 10,000 messages, times that at 1,000 (each against the floor)", "single",
          lambda f: _growth({size: t["turnlog"] / t["floor"] for size, t in f["append"].items()})),
    Ratio("load, speed-up over the Agents SDK", "single", _worst("load", "Agents SDK", "turnlog", min)),
    Ratio("next transcript at 10,000 messages, speed-up over the Agents SDK", "single",
          lambda f: f["next"]["Agents SDK"] / f["next"]["turnlog"]),
    Ratio("disk at 10,000 messages, times the floor", "single", lambda f: f["disk"]["turnlog"] / f["disk"]["floor"]),
    Ratio("8 writer processes, speed-up over the best peer", "writers",
          lambda f: f["turnlog"] / max(f["Agents SDK"], f["LangGraph"])),
    Ratio("HTTP appends, share of a bare FastAPI `def` handler's rate", "http", lambda f: f["turnlog"] / f["bare"],
          sqlite=Bound(least=0.3), postgres=Bound(least=0.3)),
    _flat("first append from a new process at 10,000 messages, times that at 1,000", "cold", _growth),
    _flat("an idle sweep over 1,000,000 closed calls, times one over 1,000", "idle", _growth),
    Ratio("reaping 10,000 stale calls, share of the append rate", "reaping", lambda f: f["reaped"] / f["appended"]),
    Ratio("a server's peak MB after 100,000 conversations", "memory", lambda peak: peak / 1e6),
]
# fmt: on
