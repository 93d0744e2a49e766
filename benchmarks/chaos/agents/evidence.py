"""What a run of agents leaves behind, by family: each conversation's history, the bank's ledger and the deploys."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.chaos import evidence
from benchmarks.chaos.evidence import History


class Deploy(NamedTuple):
    calm_since: float  # a turn that began after this was that of a sound worker
    began: float  # SIGTERM
    ended: float  # the last worker had exited


@dataclass
class Family:
    """All that is known of a conversation and its sub-agents."""

    id: str = ""
    members: dict = field(default_factory=dict)  # each one's history, by its id
    ledger: list = field(default_factory=list)  # each request that the bank got
    deploys: list = field(default_factory=list)

    @property
    def top(self):
        return self.members.get(self.id, History())

    @property
    def children(self):
        return {id: history for id, history in self.members.items() if id != self.id}


def load(folder):
    """Return each family by the id at its top, with which its sub-agents' ids begin."""
    deploys = [Deploy(**record) for record in evidence.lines(folder / "deploys.jsonl")]
    families = defaultdict(lambda: Family(deploys=deploys))
    for id, history in evidence.load(folder).items():
        families[id.partition("/")[0]].members[id] = history
    for entry in evidence.lines(folder / "ledger.jsonl"):
        families[entry["conversation"].partition("/")[0]].ledger.append(entry)
    for id, family in families.items():
        family.id = id
    return dict(families)
