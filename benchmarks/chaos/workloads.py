"""The two workloads, and all in which they differ."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from benchmarks.chaos import checker, evidence, faults
from benchmarks.chaos.agents import checker as agent_checker
from benchmarks.chaos.agents import evidence as agent_evidence
from benchmarks.chaos.agents import faults as agent_faults
from benchmarks.chaos.agents.cluster import AgentCluster
from benchmarks.chaos.cluster import Cluster


class Workload(NamedTuple):
    cluster: type[Cluster]
    load: Callable  # the evidence, from its folder
    checker: ModuleType
    unit: str  # of its sizes, which are over all configurations
    size: int
    short_size: int
    faults: int
    weights: dict  # of the faults, by configuration
    short_faults: dict
    trial_size: int
    trials: dict  # the bugs that a run of all configurations plants at its end, with the faults that bring each out


WORKLOADS = {
    "clients": Workload(
        Cluster,
        evidence.load,
        checker,
        unit="calls",
        size=300_000,
        short_size=16_000,
        faults=1000,
        weights=faults.WEIGHTS,
        short_faults=faults.WEIGHTS,
        trial_size=2000,
        trials={"dropped-riders": [], "ignored-outage": [faults.stop_all_servers]},
    ),
    "agents": Workload(
        AgentCluster,
        agent_evidence.load,
        agent_checker,
        unit="messages",
        size=10_000,
        short_size=600,
        faults=120,
        weights=agent_faults.WEIGHTS,
        short_faults=agent_faults.SHORT,
        trial_size=160,
        trials={"repeated-task": [agent_faults.deploy], "reordered-inbox": []},
    ),
}
