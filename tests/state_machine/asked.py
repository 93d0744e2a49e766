"""What the docs promise of agents and their inbox, written plainly and with no code of turnlog's.

It does not work out which answer a worker gives next. It notes each reason for one, and holds the store to two bounds:
a worker is given nothing without a reason, and a reason that is still sure gets its answer.
"""

from dataclasses import dataclass

from tests.state_machine.model import Model, Refused
from tests.state_machine.story import Step

LONGEST_PAUSE = 30  # after a turn has failed
PATIENCE = 2  # for each caller that attends its input


@dataclass(eq=False)
class Input:
    says: str | None
    format: str
    agent: str | None
    context: object
    attended: bool
    id: str = ""
    client_id: str | None = None


@dataclass(eq=False)
class Debt:
    agent: str
    context: object
    turn: object = None  # the one to go on from
    is_sure: bool = True  # or else something has happened since that may count as its answer
    call: object = None  # the one that has had news
    was_read: bool = False


@dataclass(eq=False)
class SubAgent:
    """It has asked for one approval."""

    id: str
    key: str
    decision: str | None = None  # approved, denied or stopped


class AgentModel(Model):
    def __init__(self, now):
        super().__init__(now)
        self.inbox, self.debts, self.has_failed = [], [], False
        self.owner = None
        self.held = None  # while a stop holds, the calls that were made before it

    @property
    def dead_turn(self):
        """An agent's turn whose lease has run out, and which nobody has ended."""
        return self.turn if self.turn and self.turn.agent and not (self.live or self.turn.cancelled) else None

    @property
    def next_inputs(self):
        named = [place for place, one in enumerate(self.inbox) if one.agent]
        return self.inbox[: named[0] + 1] if named and self.held is None else []

    def may_be_asked(self):
        """The agents for which the conversation may be listed."""
        if self.live:
            return set()
        waits = any(call.state == "waiting" and not self.expired(call) for call in self.open)
        return {one.agent for one in [*self.debts, self.dead_turn, *self.next_inputs[-1:] * (not waits)] if one}

    def must_be_listed(self, quiet_for):
        pause = LONGEST_PAUSE * self.has_failed + PATIENCE * sum(one.attended for one in self.inbox)
        has_work = any(debt.is_sure for debt in self.debts) or self.next_inputs
        is_approved = any(debt.is_sure and debt.call in self.open and debt.call.may_start for debt in self.debts)
        is_due = self.dead_turn or is_approved or (has_work and not self.open)
        return bool(is_due) and not self.live and quiet_for >= pause

    # The inbox

    def send(self, sent, *, steers):
        self.held = None
        if not steers:
            return self.inbox.append(sent)
        self.debts.append(Debt(sent.agent, sent.context))
        return self.append_inputs([sent])[0] if sent.says else None

    def require_owner(self, owner):
        if owner not in (None, self.owner):
            raise Refused("unknown_conversation")

    def append_inputs(self, inputs):
        for call in self.open:
            if call.state == "waiting":
                self.close(call, "replaced", "user_message")
        return [self.story.add(Step("user", one.says)) for one in inputs if one.says]

    def withdraw(self, sent):
        if sent not in self.inbox:
            raise Refused("not_in_inbox")
        self.inbox.remove(sent)

    def up_to(self, sent):
        """What a caller that attends this input takes with it."""
        if sent not in self.inbox:
            raise Refused("not_in_inbox")
        if self.held is not None:
            raise Refused("turn_ended")
        inputs = self.inbox[: self.inbox.index(sent) + 1]
        if self.live or not all(one.attended for one in inputs[:-1]):
            raise Refused("turn_in_progress")
        return inputs

    def take(self, inputs, lease, claims, grace, agent):
        self.begin(lease, claims, grace, False, None, agent, inputs[-1].context)
        del self.inbox[: len(inputs)]
        return self.append_inputs(inputs)

    # Decisions

    def decide(self, call, approves):
        if call.state == "waiting" and call.sub_agent:
            if call.sub_agent.decision:
                raise Refused("already_approved")
            if call.approved:
                raise Refused("conflict")
            return self.decide_below(call, approves)
        if call.closed_at is not None:
            raise Refused(f"already_{call.state}")
        if call.claimed and not call.lease:
            raise Refused("already_started")
        if self.stopped(call):
            raise Refused("already_aborted")
        if call.state != "waiting":
            raise Refused("conflict")
        if call.may_start:
            raise Refused("already_approved")
        if approves and self.expired(call):
            raise Refused("call_expired")
        return self.let_start(call) if approves else self.close(call, "denied", "named")

    def decide_below(self, call, approves):
        if decision := call.sub_agent.decision:
            raise Refused("already_approved" if decision == "approved" else "already_aborted")
        call.sub_agent.decision = "approved" if approves else "denied"
        if call in self.open and not call.may_start:
            self.let_start(call)

    def let_start(self, call):
        self.owe_for(call, is_decision=True, is_sure=call.state == "waiting")
        call.may_start, call.expires = True, None

    def leave_unused(self, call):
        """An approved call is aborted only once its agent has had a turn in which to run it."""
        assert not any(debt.is_sure and debt.call is call for debt in self.debts)
        self.close(call, "cancelled", "own_turn")

    def call_child(self, turn):
        self.fence(turn)
        if turn.cancelled:
            raise Refused("turn_ended")

    # What makes an answer owed, and what gives it

    def owe_for(self, call, *, is_decision=False, is_sure=True):
        is_held = self.held is not None and call in self.held
        if call.asker and not self.stopped(call) and (is_decision or not is_held):
            turn = None if call.state == "detached" else call.turn or call.issued_in
            self.debts.append(Debt(call.asker.agent, call.asker.context, turn, is_sure, call))

    def is_awaited(self, call):
        return call.closed_at is None and (call.state in ("waiting", "detached") or call.turn is None)

    def cut_short(self, turn, *, is_setback):
        if turn and turn.agent and not turn.cancelled:
            turn.setbacks += is_setback
            self.debts.append(Debt(turn.agent, turn.context, turn, not turn.has_answered))

    def doubt(self, debts):
        for debt in debts:
            debt.is_sure = False

    def user(self, text, turn):
        step = super().user(text, turn)
        if self.turn and self.turn.agent and not self.turn.cancelled:
            self.turn.has_answered = False
            self.debts += [Debt(self.turn.agent, self.turn.context)] * (turn is None)
        return step

    def read(self):
        for debt in self.debts:
            debt.was_read = True

    def respond(self, response, states, turn, expires, based_on):
        step = super().respond(response, states, turn, expires, based_on)
        self.doubt(read := [debt for debt in self.debts if debt.was_read or based_on is None])
        self.debts = [] if read == self.debts else self.debts
        if self.turn:
            self.turn.has_answered = not states
        for call in self.calls[len(self.calls) - len(states) :]:
            call.asker = turn if turn and turn.agent and not turn.cancelled else None
        return step

    def answer(self, call, text):
        if self.is_awaited(call):
            self.owe_for(call)
        return super().answer(call, text)

    def claim(self, call, turn, lease=None, grace=0):
        super().claim(call, turn, lease, grace)
        call.may_start = False
        if self.turn and self.turn.agent:  # it may have run what was approved
            self.doubt(self.debts)

    def release(self, call, turn):
        super().release(call, turn)
        if call.may_start:  # its sub-agent had a decision while it ran
            self.owe_for(call, is_decision=True)

    def close(self, call, reason, scope, outcome=None):
        is_own = (reason, scope) == ("cancelled", "own_turn")
        if self.is_awaited(call) and reason not in ("replaced", "stopped") and scope not in ("rewind", "fork"):
            self.owe_for(call, is_decision=reason == "denied", is_sure=scope != "interrupt" and not is_own)
        if call.sub_agent and call.sub_agent.decision != "denied":
            call.sub_agent.decision = "stopped"
        super().close(call, reason, scope, outcome)

    # Turns

    def begin(self, lease, claims, grace, interrupt, resume, agent=None, context=None):
        old, was_live = self.turn, self.live
        super().begin(lease, claims, grace, interrupt, resume)
        if old and old.agent and (was_live or (resume and resume.chain is old.chain)):
            self.doubt(self.debts)  # whoever takes a turn over takes over what it had yet to read
        elif old:
            self.cut_short(old, is_setback=not old.was_handed_over)
        self.turn.agent, self.turn.context = agent, context or (resume and resume.context)
        if agent:
            self.debts = [debt for debt in self.debts if debt.agent != agent]
            self.doubt(self.debts)
            for call in self.open:
                call.asker = self.turn if call.turn is self.turn else call.asker

    def finish(self, turn):
        super().finish(turn)
        self.doubt(debt for debt in self.debts if debt.was_read)
        for debt in self.debts:
            debt.was_read = False

    def stale(self, *arguments, **options):
        turn = self.turn
        super().stale(*arguments, **options)
        if turn and not self.turn:
            self.cut_short(turn, is_setback=not turn.was_handed_over)

    def redact(self, turn):
        ended = self.turn
        super().redact(turn)
        if not self.turn:
            self.cut_short(ended, is_setback=False)

    def leave(self, turn, error):
        if turn is not self.turn or turn.was_left or turn.cancelled:
            return self.end(turn)
        turn.was_left, turn.was_handed_over, turn.until = True, error is None, self.now
        self.has_failed |= error is not None
        return None

    def give_up(self, turn):
        self.fence(turn)
        self.end(turn)
        self.gave_up(turn)

    def gave_up(self, turn):
        self.debts = [debt for debt in self.debts if debt.call or debt.turn is not turn]
        self.doubt(self.debts)

    def cancel(self):
        super().cancel()
        for call in self.open:
            if call.state == "waiting" and (call.asker or call.sub_agent) and not self.stopped(call):
                self.close(call, "stopped", "named")
        for call in self.calls:
            if call.sub_agent and call.sub_agent.decision != "denied":
                call.sub_agent.decision = "stopped"
        self.debts, self.held = [], list(self.calls)

    def rewind_to_send(self, live):
        self.floor(None)
        if self.inbox:
            raise Refused("turn_in_progress")
        self.rewind(live, None)
        return True

    def rewind(self, live, turn):
        if live is not None and turn is None and self.dead_turn:
            self.stale()
        super().rewind(live, turn)
        if live is not None:
            self.debts = self.debts if any(call.may_start for call in self.open) else []
            self.doubt(debt for debt in self.debts if not (debt.call in self.open and debt.call.may_start))
