"""An aggregate to call directly: no database, no store and no clock."""

from contextlib import contextmanager

import pytest

from tests.support.chat import CHAT
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import repair_scopes
from turnlog.domain.acts import notice_of
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.limits import Limits
from turnlog.domain.state import Head
from turnlog.domain.times import SECOND
from turnlog.projections.transcript.branch import Branch, Jump
from turnlog.services.operations.inputs import read_entries
from turnlog.storage.rules import rules_for

START = 1_800_000_000 * SECOND


def entries(*messages):
    return read_entries(CHAT, messages, Limits())


class Talk(ConversationAggregate):
    """An aggregate that is never saved, and so is its own past."""

    def __init__(self):
        super().__init__("t/c", Head(), rules_for(self, stale_after=600), START, "test", nonce=7)
        self.published = ""

    def event_at(self, stream, version):
        return self.events[version - 1]

    def calls_with_ids(self, stream, call_ids):
        return []

    def unclosed_calls(self, stream):
        return [call for call in self.state.recalled.values() if call.closed_at is None]

    def branch(self, stream, version):
        return Branch(Jump.of(event) for event in self.events[:version] if isinstance(event, ev.Rewound))

    def acts(self, stream, wanted):
        return [call for call in self.state.recalled.values() if call.is_act and wanted(call.message_version)]

    def notices(self, stream):
        return [notice_of(event) for event in self.events if isinstance(event, ev.CallLeftBehind)]

    def go_back(self, version):
        self.rewind(version, Branch([Jump(max(self.version, version) + 1, version, tells=True)]), None, tells=True)

    def published_text(self, stream, turn_id, after):
        return self.published

    def say(self, *messages, **fields):
        return self.append(c.Append(format=CHAT, messages=list(messages), **fields), entries(*messages))

    def begin(self, **fields):
        return self.begin_turn(c.BeginTurn(**fields)).turn_id

    def call(self, id):
        return self.find_call(CallRef(id))

    def start(self, id, **fields):
        return self.start_call(self.call(id), c.StartCall(**fields))

    def abort(self, id, reason="cancelled", overrides=False, **fields):
        return self.abort_call(self.call(id), c.AbortCall(reason=reason, **fields), overrides=overrides)

    def at(self, seconds):
        self.now = START + round(seconds * SECOND)
        return self

    def stale(self, **options):
        _, aborts = repair_scopes.stale(self.situation, self.rules.stale_after, **options)
        return [(abort.call.call_id, abort.reason, abort.outcome) for abort in aborts]

    def since(self, version):
        """The types of the events after a version."""
        return [type(event).__name__ for event in self.events[version:]]

    @contextmanager
    def refuses(self, error, match=None):
        version = self.version
        with pytest.raises(error, match=match):
            yield
        assert self.version == version
