"""What the docs say a conversation does, written plainly and with no code of turnlog's. Times are whole seconds."""

from dataclasses import dataclass, field

STALE_AFTER = 600


class Refused(Exception):
    """Holds the code that the store must refuse with."""


@dataclass(eq=False)
class Step:
    """A message, the outputs that follow it, and the number of transcripts that were read before it."""

    role: str
    says: object
    after_reads: int
    outputs: list = field(default_factory=list)


@dataclass(eq=False)
class Turn:
    lease: int
    until: int
    claims: bool
    grace: int
    chain: object
    id: str = ""
    cancelled: bool = False


@dataclass(eq=False)
class Call:
    id: str
    state: str
    response: str
    step: Step
    turn: Turn | None
    issued_in: Turn | None
    since: int
    must_claim: bool
    expires: int | None
    key: str = ""
    claimed: bool = False
    output: str | None = None
    closed_at: int | None = None
    reason: str | None = None
    outcome: str | None = None
    scope: str | None = None
    released: bool = False
    claim_id: str | None = None
    lease: int | None = None  # of a job, which runs out at `until`
    until: int = 0
    grace: int = 0
    settled: str | None = None


class Model:
    def __init__(self, now):
        self.now = now
        self.steps, self.calls, self.turn, self.reads = [], [], None, 0
        self.told_of_a_stop = False  # by the running command

    @property
    def live(self):
        return self.turn is not None and self.now < self.turn.until

    @property
    def open(self):
        return [call for call in self.calls if call.state in ("issued", "running", "waiting")]

    @property
    def unclosed(self):
        return [call for call in self.calls if call.closed_at is None]

    def transcript(self):
        return [line for step in self.steps for line in [(step.role, step.says), *step.outputs]]

    def user(self, text, turn):
        self.fence(turn)
        self.stale(alive=turn)
        for call in self.open:
            if call.state == "waiting":
                self.close(call, "replaced", "user_message")
        self.steps.append(Step("user", text, self.reads))

    def respond(self, response, states, turn, expires, based):
        """`states` gives each call's id its first state. A `based` response answers the last transcript read."""
        self.fence(turn)
        if turn is None and self.live:
            raise Refused("turn_in_progress")
        step, place = Step("assistant", tuple(states), self.reads), len(self.steps)
        while based and place and self.steps[place - 1].role == "user":
            if self.steps[place - 1].after_reads < self.reads:
                break
            place -= 1
        self.steps.insert(place, step)
        step.outputs += [("tool", id, "background") for id, state in states.items() if state == "detached"]
        must_claim = turn is not None and turn.claims
        expiring = "waiting" if "waiting" in states.values() else "detached"
        for id, state in states.items():
            deadline = expires if state == expiring else None
            self.calls.append(Call(id, state, response, step, turn, turn, self.now, must_claim, deadline))

    def named(self, id, turn, response):
        """The call that an output under a provider id belongs to."""
        bearers = [call for call in self.calls if call.id == id]
        preferred = [call for call in bearers if call.response == response]
        preferred = preferred or [call for call in bearers if turn and turn in (call.turn, call.issued_in)]
        if preferred:
            return preferred[-1]
        for call in bearers[:-1]:
            if call.outcome == "unknown" and call.output is None and self.now - call.closed_at < STALE_AFTER:
                raise Refused("ambiguous_call")
        return bearers[-1]

    def claim(self, call, turn, lease=None, grace=0):
        self.fence(turn)
        if turn is not None and turn.cancelled:
            raise Refused("turn_ended")
        if call.closed_at is not None:
            raise Refused(f"already_{call.state}")
        if call.claimed and not (call.lease and call.until <= self.now < call.until + call.grace):
            raise Refused("already_started")
        if self.expired(call):
            raise Refused("call_expired")
        call.claimed, call.turn, call.since = True, None if lease else turn, self.now
        call.lease, call.until, call.grace = lease, self.now + (lease or 0), grace
        call.state = "detached" if call.state == "detached" else "running"

    def release(self, call, turn):
        """The caller shows the id of the newest claim."""
        if not call.lease:
            self.fence(turn)
        if call.closed_at is not None:
            raise Refused(f"already_{call.state}")
        if not call.claimed:
            raise Refused("conflict")
        if not call.lease and call.turn is not turn:
            raise Refused("already_started")
        call.claimed, call.released, call.lease = False, True, None
        call.state = "detached" if call.state == "detached" else "waiting"

    def job_heartbeat(self, call):
        if call.closed_at is not None:
            raise Refused(f"already_{call.state}")
        if not call.lease:
            raise Refused("conflict")
        call.until = self.now + call.lease

    def settle(self, call, ran):
        if call.settled is not None:
            if ran != (call.settled == "ran"):
                raise Refused("already_settled")
        elif call.outcome != "unknown":
            raise Refused("not_in_doubt")
        else:
            call.settled = "ran" if ran else "not_run"
            self.steps.append(Step("user", f"settled {call.settled}", self.reads))

    def cancel(self):
        if self.live and not self.turn.cancelled:
            self.turn.until = self.now + 5
        if self.turn is not None:
            self.turn.cancelled, self.turn.grace = True, 0
            if not self.live:
                self.stale()

    def answer(self, call, text):
        if call.output == text:
            return "duplicate"
        if call.output is not None:
            raise Refused("already_answered")
        call.output = text
        if call.state == "aborted":
            self.steps.append(Step("user", text, self.reads))
            call.settled = "ran"
            return "late"
        self.show(call, text)
        call.state, call.closed_at = "answered", self.now
        return "recorded"

    def abort(self, call, reason, turn):
        if call.state == "aborted":
            return
        if call.state == "answered":
            raise Refused("already_answered")
        if not (call.state == "waiting" and reason == "denied"):
            self.fence(turn)
            if self.is_live_job(call) or (self.held_by_another(call, turn) and self.live):
                raise Refused("turn_in_progress")
            if self.held_by_another(call, turn):
                self.stale(spare=[call])
        self.close(call, reason, "named")

    def own_turn(self, turn, responses):
        lapsed = False
        for call in self.open:
            if call.turn is not turn if responses is None else call.response not in responses:
                continue
            if self.is_live_job(call) or (self.live and self.held_by_another(call, turn)):
                continue
            if self.stopped(call) or self.expired(call) or call.state != "waiting":
                lapsed |= self.held_by_another(call, turn)
                reason = "stopped" if self.stopped(call) else "expired" if self.expired(call) else "cancelled"
                self.close(call, reason, "own_turn")
        if lapsed:
            self.stale()

    def stale(self, age=STALE_AFTER, alive=None, reaper=False, spare=()):
        ending = self.turn not in (None, alive) and self.now >= self.turn.until + reaper * self.turn.grace
        turn, living = self.turn, None if ending else self.turn
        for call in self.unclosed:
            if call.lease:
                dead = self.now >= call.until + call.grace * (reaper or call.state == "detached")
            else:
                dead = self.now - call.since > age if call.turn is None else call.turn is not living
                dead &= call.state not in ("waiting", "detached")
            stopped = ending and self.stopped(call)
            if call not in spare and (stopped or self.expired(call) or dead):
                self.close(call, "stopped" if stopped else "expired" if self.expired(call) else "hanging", "stale")
        if ending:
            self.finish(turn)

    def finish(self, turn):
        """The model reads of a stop: in an abort of this very command, or else in a notice."""
        self.turn = None
        if turn.cancelled and not self.told_of_a_stop:
            self.steps.append(Step("user", "stopped", self.reads))

    def begin(self, lease, claims, grace, interrupt, resume):
        if self.live and not interrupt:
            raise Refused("turn_in_progress")
        forebears = [resume] if resume else []
        if self.turn and resume and self.turn.chain is resume.chain and not self.turn.cancelled:
            forebears.append(self.turn)
        elif self.live:
            for call in self.open:
                if call.turn is self.turn and (call.state != "waiting" or self.turn.cancelled):
                    self.close(call, "stopped" if self.turn.cancelled else "replaced", "interrupt")
            self.finish(self.turn)
        elif self.turn and self.turn.cancelled:
            self.stale()
        self.turn = None
        adopted = [call for call in self.open if call.turn in forebears]
        self.stale(spare=adopted)
        self.turn = Turn(lease, self.now + lease, claims, grace, resume.chain if resume else object())
        for call in adopted:
            call.turn, call.must_claim = self.turn, call.must_claim and claims

    def heartbeat(self, turn):
        self.fence(turn)
        if not turn.cancelled:
            turn.until = self.now + turn.lease

    def end(self, turn):
        if turn is self.turn:
            self.own_turn(turn, None)
            self.finish(turn)

    def fence(self, turn):
        if turn not in (None, self.turn):
            raise Refused("turn_ended")

    def held_by_another(self, call, turn):
        return self.turn is not None and call.turn is self.turn and turn is not self.turn

    def is_live_job(self, call):
        return bool(call.lease) and self.now < call.until

    def stopped(self, call):
        return self.turn is not None and self.turn.cancelled and call.turn is self.turn and call.state != "detached"

    def expired(self, call):
        has_deadline = call.state in ("waiting", "detached") and call.expires is not None and not call.lease
        return has_deadline and self.now > call.expires

    def close(self, call, reason, scope):
        needed_a_claim = call.must_claim or call.state == "waiting" or reason == "denied"
        call.outcome = "not_run" if needed_a_claim and not (call.claimed or call.released) else "unknown"
        self.told_of_a_stop |= reason == "stopped"
        self.show(call, call.outcome)
        call.state, call.reason, call.scope, call.closed_at = "aborted", reason, scope, self.now

    def show(self, call, text):
        if call.state != "detached":
            placed = sum(line[0] == "tool" and line[2] != "background" for line in call.step.outputs)
            call.step.outputs.insert(placed, ("tool", call.id, text))
        elif self.open and self.open[-1].step is self.steps[-1]:  # it came among that response's outputs
            self.steps[-1].outputs.append(("user", text))
        else:
            self.steps.append(Step("user", text, self.reads))
