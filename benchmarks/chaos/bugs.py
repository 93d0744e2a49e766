"""The bugs that can be patched into a process as it starts, to show that the checkers catch them."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple


def wrap(owner, name, around):
    real = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: around(real, *arguments, **options))


def _skip_the_version_check():
    """A write that has lost a race is acknowledged all the same."""
    from eventsourcing.persistence import IntegrityError

    from turnlog.storage.application import Conversations

    def careless(real, *arguments, **options):
        with suppress(IntegrityError):
            real(*arguments, **options)

    wrap(Conversations, "save", careless)


def _ignore_leases():
    """Stale repair takes every lease for run out."""
    from turnlog.domain import repair_scopes

    wrap(repair_scopes, "stale", lambda real, at, *rest, **options: real(at._replace(lease_until=0), *rest, **options))


def _forget_idempotency_keys():
    """A request that is sent again is taken for a new one."""
    from turnlog.services.operations.base import Operation

    def keyless(real, operation, engine, caller, address, command):
        return real(operation, engine, caller, address._replace(idempotency_key=None), command)

    wrap(Operation, "run", keyless)


def _drop_riders():
    """Of the commands that commit together, all are acknowledged and only the first is stored."""
    from turnlog.storage.application import Conversations

    def partial(real, application, first, *riders, **options):
        return real(application, first, **options | ({"answers": options["answers"][:1]} if riders else {}))

    wrap(Conversations, "save", partial)


def _ignore_outages():
    """The time of an outage counts against every lease."""
    from turnlog.services.commit.outages import Outages

    wrap(Outages, "account", lambda real, *arguments: False)
    wrap(Outages, "vouches_for", lambda real, *arguments: True)


def _repeat_tasks():
    """A sub-agent that should be resumed is given its task again."""
    from turnlog.runner.children import ChildConversation

    wrap(ChildConversation, "earlier_task", lambda real, *arguments: None)


def _reorder_the_inbox():
    """The newest input is taken up first."""
    from turnlog.domain.agenda import Agenda

    Agenda.next_inputs = property(lambda agenda: agenda.inbox[-1:])


def _count_handovers():
    """A turn that was handed over counts as dead."""
    from turnlog.domain.agenda import Agenda

    wrap(Agenda, "_cut_short", lambda real, agenda, task: real(agenda, task._replace(stopped_by="death")))


class Bug(NamedTuple):
    plant: Callable[[], None]
    caught_by: str  # the checker's rule
    workload: str = "clients"


BUGS = {
    "skipped-version-check": Bug(_skip_the_version_check, "nothing_lost"),
    "ignored-lease": Bug(_ignore_leases, "nothing_live_aborted"),
    "forgotten-idempotency-key": Bug(_forget_idempotency_keys, "nothing_doubled_or_invented"),
    "dropped-riders": Bug(_drop_riders, "nothing_lost"),
    "ignored-outage": Bug(_ignore_outages, "outages_fence_nobody"),
    "repeated-task": Bug(_repeat_tasks, "no_charge_twice", "agents"),
    "reordered-inbox": Bug(_reorder_the_inbox, "answered_in_order", "agents"),
    "counted-handover": Bug(_count_handovers, "deploys_cost_nothing", "agents"),
}
