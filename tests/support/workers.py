"""A worker's steps, taken one at a time and without its loop."""

from turnlog.domain.commands import TakeUp
from turnlog.services.operations import children
from turnlog.services.operations.base import Address

AGENT = "support"


def take(chat, agent=AGENT, **options):
    """Take work up as a worker does, but send no heartbeat."""
    turn = chat._take_up(TakeUp(agent=agent, claims=True, **options))
    if turn is not None:
        turn._lease.release()
    return turn


def due(store, **filters):
    return [found.id for found in store.conversations(needs_answer=True, **filters).conversations]


def call_child(store, turn, call, child):
    children.call_child(store._backend, Address(turn.conversation_id, call), turn_id=turn.id, child=child)
    return store.conversation(child)
