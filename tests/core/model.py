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


class Model:
    def __init__(self, now):
        self.now = now
        self.steps, self.calls, self.turn, self.reads = [], [], None, 0

    @property
    def live(self):
        return self.turn is not None and self.now < self.turn.until

    @property
    def open(self):
        return [call for call in self.calls if call.state in ("issued", "running", "waiting")]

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
        self.calls += [
            Call(id, state, response, step, turn, turn, self.now, must_claim, expires) for id, state in states.items()
        ]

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

    def claim(self, call, turn):
        self.fence(turn)
        if call.closed_at is not None:
            raise Refused(f"already_{call.state}")
        if call.claimed:
            raise Refused("already_started")
        if self.expired(call):
            raise Refused("call_expired")
        call.claimed, call.turn, call.since = True, turn, self.now
        call.state = "detached" if call.state == "detached" else "running"

    def answer(self, call, text):
        if call.output == text:
            return "duplicate"
        if call.output is not None:
            raise Refused("already_answered")
        call.output = text
        if call.state == "aborted":
            self.steps.append(Step("user", text, self.reads))
            return "late"
        self.show(call, text)
        call.state, call.closed_at = "answered", self.now
        return "recorded"

    def abort(self, call, reason, turn):
        if call.state == "aborted":
            return
        if call.state == "answered":
            raise Refused("already_answered")
        if self.held_by_another(call, turn) and not (call.state == "waiting" and reason == "denied"):
            if self.live:
                raise Refused("turn_ended" if turn else "turn_in_progress")
            self.stale(spare=[call])
        self.close(call, reason, "named")

    def own_turn(self, turn, responses):
        lapsed = False
        for call in self.open:
            if call.turn is not turn if responses is None else call.response not in responses:
                continue
            if self.expired(call):
                self.close(call, "expired", "own_turn")
            elif call.state != "waiting" and not (self.live and self.held_by_another(call, turn)):
                lapsed |= self.held_by_another(call, turn)
                self.close(call, "cancelled", "own_turn")
        if lapsed:
            self.stale()

    def stale(self, age=STALE_AFTER, alive=None, reaper=False, spare=()):
        if self.turn not in (None, alive) and self.now >= self.turn.until + reaper * self.turn.grace:
            self.turn = None
        for call in self.open:
            dead = self.now - call.since > age if call.turn is None else call.turn is not self.turn
            if call not in spare and (self.expired(call) if call.state == "waiting" else dead):
                self.close(call, "expired" if call.state == "waiting" else "hanging", "stale")

    def begin(self, lease, claims, grace, interrupt, resume):
        if self.live and not interrupt:
            raise Refused("turn_in_progress")
        forebears = [resume] if resume else []
        if self.turn and resume and self.turn.chain is resume.chain:
            forebears.append(self.turn)
        elif self.live:
            for call in self.open:
                if call.turn is self.turn and call.state != "waiting":
                    self.close(call, "replaced", "interrupt")
        self.turn = None
        adopted = [call for call in self.open if call.turn in forebears]
        self.stale(spare=adopted)
        self.turn = Turn(lease, self.now + lease, claims, grace, resume.chain if resume else object())
        for call in adopted:
            call.turn, call.must_claim = self.turn, call.must_claim and claims

    def heartbeat(self, turn):
        self.fence(turn)
        turn.until = self.now + turn.lease

    def end(self, turn):
        if turn is self.turn:
            self.own_turn(turn, None)
            self.turn = None

    def fence(self, turn):
        if turn not in (None, self.turn):
            raise Refused("turn_ended")

    def held_by_another(self, call, turn):
        return self.turn is not None and call.turn is self.turn and turn is not self.turn

    def expired(self, call):
        return call.state == "waiting" and call.expires is not None and self.now > call.expires

    def close(self, call, reason, scope):
        call.outcome = "not_run" if not call.claimed and (call.must_claim or reason == "denied") else "unknown"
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
