"""What the docs say of calls and turns, written plainly and with no code of turnlog's. Times are whole seconds."""

from dataclasses import dataclass

from tests.state_machine.story import Step, Story

STALE_AFTER = 600


class Refused(Exception):
    """Holds the code that the store must refuse with."""


@dataclass(eq=False)
class Turn:
    lease: int
    until: int
    claims: bool
    grace: int
    chain: object
    id: str = ""
    cancelled: bool = False
    was_left: bool = False
    was_handed_over: bool = False
    agent: str | None = None
    context: object = None
    has_answered: bool = False
    setbacks: int = 0  # its own death or failure, and those of the turns that it has resumed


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
    response_id: str = ""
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
    approved: bool = False
    took_effect: bool = False
    may_start: bool = False
    has_lost_its_claimer: bool = False  # another turn has adopted it since its claim
    asker: Turn | None = None  # the agent's turn that made or adopted it
    sub_agent: object = None

    @property
    def is_act(self):
        if self.settled:
            return self.settled == "ran"
        return self.took_effect or (self.approved and self.outcome != "not_run")

    @property
    def token(self):
        return token_of(self.response, self.id)


def token_of(response, id):
    return f"{response[:-1]}{id}>"


class Model:
    def __init__(self, now):
        self.now = now
        self.story, self.calls, self.turn = Story(), [], None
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

    def user(self, text, turn):
        self.fence(turn)
        self.stale(alive=turn)
        for call in self.open:
            if call.state == "waiting":
                self.close(call, "replaced", "user_message")
        return self.story.add(Step("user", text))

    def respond(self, response, states, turn, expires, based_on):
        """`states` gives each call's id its first state. A response without calls says its own token."""
        self.floor(turn)
        made = {token_of(response, id): state == "detached" for id, state in states.items()}
        step = self.story.add(Step("model", None if states else response, made, based_on))
        must_claim = turn is not None and turn.claims
        expiring = "waiting" if "waiting" in states.values() else "detached"
        for id, state in states.items():
            deadline = expires if state == expiring else None
            self.calls.append(Call(id, state, response, step, turn, turn, self.now, must_claim, deadline))
        return step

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
        call.approved |= call.state == "waiting"
        call.has_lost_its_claimer = False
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

    def settle(self, call, ran, correct):
        if call.settled is not None and ran == (call.settled == "ran"):
            return
        if call.settled is not None and (call.output is not None or not correct):
            raise Refused("already_settled")
        if call.settled is None and call.outcome != "unknown":
            raise Refused("not_in_doubt")
        call.settled = "ran" if ran else "not_run"
        self.story.output(call.step, call.token, f"settled {call.settled}", apart="late")
        self.tell_of(call)

    def tell_of(self, call):
        """A model is told of an act that is on another branch, and then of each piece of news about it."""
        told = self.story.told_of(call.token)
        if not self.story.is_live(call.step) and (
            call.is_act if told is None else told < self.story.news_of(call.token)
        ):
            ran = call.settled == "ran" if call.settled else call.state == "answered" or call.took_effect
            found = "did run" if ran else "is now known not to have run" if call.settled else "may have run"
            self.story.tell(call.token, f"{call.token} {found}")

    def redact(self, turn):
        """Any other turn is ended, with no word of a stop."""
        if self.turn not in (None, turn):
            for call in self.open:
                if call.turn is self.turn and (call.state != "waiting" or self.turn.cancelled):
                    self.close(call, "stopped" if self.turn.cancelled else "cancelled", "interrupt")
            self.turn = None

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
            self.story.output(call.step, call.token, text.split()[0], apart="late")
            call.settled = "ran"
            self.tell_of(call)
            return "late"
        self.show(call, text.split()[0])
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
                reason = "hanging" if call.has_lost_its_claimer else "cancelled"
                reason = "stopped" if self.stopped(call) else "expired" if self.expired(call) else reason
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
            self.story.add(Step("note", "stopped"))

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
            call.has_lost_its_claimer = call.claimed

    def heartbeat(self, turn):
        self.fence(turn)
        if not turn.cancelled:
            turn.until = self.now + turn.lease

    def end(self, turn):
        if turn is self.turn and not turn.was_left:
            self.own_turn(turn, None)
            self.finish(turn)

    def rewind(self, live, turn):
        self.floor(turn)
        if live is not None:
            self.story.rewind(live)
            for call in self.unclosed:
                if not self.story.is_live(call.step):
                    self.close(call, "cancelled", "rewind")
            for call in self.calls:
                self.tell_of(call)

    def fork(self):
        """Become a fork of what this was. Whatever is under way belongs to the source."""
        for call in self.unclosed:
            self.close(call, "cancelled", "fork", "unknown")

    def sync(self, turn, *, adds_input, adds_response):
        """What `sync` does before it stores a list's new end."""
        self.fence(turn)
        if self.open:
            self.stale(alive=turn)
        if adds_response:
            self.floor(turn)
        for call in self.open if adds_input else ():
            if turn is not None and call.turn is turn and call.state != "waiting":
                self.close(call, "cancelled", "named", "unknown")

    def floor(self, turn):
        self.fence(turn)
        if turn is None and self.live:
            raise Refused("turn_in_progress")

    def fence(self, turn):
        if turn not in (None, self.turn) or (turn and turn.was_left):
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

    def close(self, call, reason, scope, outcome=None):
        needed_a_claim = call.must_claim or call.state == "waiting" or reason == "denied"
        call.outcome = outcome or ("not_run" if needed_a_claim and not (call.claimed or call.released) else "unknown")
        self.told_of_a_stop |= reason == "stopped"
        self.show(call, call.outcome)
        call.state, call.reason, call.scope, call.closed_at = "aborted", reason, scope, self.now

    def show(self, call, text):
        self.story.output(call.step, call.token, text, apart="background" if call.state == "detached" else None)
