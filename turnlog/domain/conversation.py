"""The aggregate: one conversation, with a method for each command.

A command checks the rules against the state, and emits events. Each event changes the state at once, and waits
in `events` until the application saves the aggregate. Nothing here does I/O or reads a clock.

`state.py` says how an event changes the state, `tool_calls.py` has a call's lifecycle, and `repair_scopes.py`
says who may abort what. `acts.py` says of which calls on other branches a model is told. `answering.py` has the
commands for agents and their inbox.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from turnlog.domain import acts, errors, jsonio, messages, repair_scopes, texts
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.call_lookup import CallLookup, CallRef, StoredCalls
from turnlog.domain.descent import Descent
from turnlog.domain.entries import Entry, Role
from turnlog.domain.finish_reasons import ending
from turnlog.domain.ids import mint, minted_version
from turnlog.domain.messages import Appended, Entries
from turnlog.domain.ports import BranchView, Rules
from turnlog.domain.repair_scopes import Abort, Holder, Situation
from turnlog.domain.retention import sharers_prefix
from turnlog.domain.settlements import found_at, found_to_have_run, is_known, require_in_doubt
from turnlog.domain.state import Details, Head
from turnlog.domain.times import SECOND, micros
from turnlog.domain.tool_calls import (
    OPEN,
    CallRecord,
    NotRun,
    OutputStatus,
    Ran,
    Verdict,
    digest_of,
    next_state,
    refusal,
    require_unclosed,
)
from turnlog.domain.turns import TurnRecord


class ConversationAggregate:
    """A conversation as of `head`, for commands that `actor` gives at the time `now`."""

    def __init__(self, id: str, head: Head, rules: Rules, now: int, actor: str, nonce: int) -> None:
        self.id = id  # "tenant/conversation id"
        self.head = head
        self.rules = rules
        self.now = now
        self.actor = actor
        self.nonce = nonce  # random; it names the commit, and makes the ids of its events unique
        self.state = head.state.copy()
        self.lease_until = head.lease_until
        self.events: list[ev.DomainEvent] = []
        self.projector = rules.new_projector()
        self.renews = False  # the commit starts the turn's lease afresh
        self.verdicts: Mapping[str, Verdict] = {}  # what reconcilers have said of stale calls, by key
        self.findings: list[str] = []  # the keys of calls of which forks are to hear more, maybe again
        self.orphaned: list[CallRecord] = []  # the aborted calls whose sub-agents are to be stopped
        self.relies_on: tuple[str, Head] | None = None  # another one, whose erasure or edit must fail the commit
        self.breaks_a_tie = False  # to its parent, or to those that share it, so their holds must fail the commit
        self.may_bring_a_past = False  # its caller knows that the id is unused, so any history may begin it

    @property
    def version(self) -> int:
        return self.state.version

    @property
    def situation(self) -> Situation:
        return Situation(self.state, self.lease_until, self.now)

    @property
    def aborted(self) -> list[CallRecord]:
        """The calls that the pending events abort."""
        return [self.state.call(event.key) for event in self.events if type(event) is ev.ToolCallAborted]

    @property
    def issued(self) -> list[CallRecord]:
        """The calls that the pending events issue, as they are now."""
        return [self.state.call(event.key) for event in self.events if type(event) is ev.ToolCallIssued]

    @property
    def has_unread(self) -> bool:
        """Say whether the turn can still answer a user's message that has come since its last request."""
        return bool(self.state.unread) and self.state.turn is not None and not self.state.turn.cancelled

    @property
    def has_decision_to_pass_on(self) -> bool:
        """Say whether the pending events decide on a call of a sub-agent, whose parent can then go on."""
        return self.state.agenda is not None and self.state.agenda.decided > self.head.state.version

    def collect_events(self) -> Sequence[ev.DomainEvent]:
        """eventsourcing's `Application.save` takes the pending events through this."""
        return self.events

    def emit(self, event_type: type[ev.E], **fields: Any) -> ev.E:
        event = ev.new_event(event_type, self.id, self.state.version + 1, self.now, fields)
        self.state.evolve(event)
        self.projector.take(event, self.state)
        self.events.append(event)
        return event

    # Messages

    def append(self, command: c.Append, entries: Entries, *, truncated: bool = False) -> Appended:
        """Store messages. A model's issues its calls, an output closes one, and a user's repairs what is stale."""
        self.require_version(command.expected_version)
        roles = {entry.role for entry, _ in entries}
        if "model" in roles:
            self.require_floor(command.turn_id, "a model response")
        elif command.turn_id is not None and roles != {"output"}:
            self.own_turn(command.turn_id)
        messages.check_append(command, entries, self.version)

        # A turn has seen its own input, so that input stands before whatever else has come since the turn read.
        based_on = command.based_on if "model" in roles or command.turn_id is not None else None
        response_id, previous, outputs, stored = None, None, [], []
        spared: set[str] = set()
        among = StoredCalls(e.call_id for e, _ in entries if e.role == "output") if len(entries) > 1 else None
        for index, (entry, message) in enumerate(entries):
            if entry.role == "output":
                ref = CallRef(entry.call_id, command.turn_id, command.response_id, entry.name)
                call = self.find_call(ref, for_output=True, among=among)
                outputs.append(self._take_output(call, command.format, entry, message))
            else:
                if entry.role == "user" and (self.state.calls or self.state.turn):
                    spare = messages.answered_by(self.state, entries[index:])
                    self._make_way_for_user(command.turn_id, spare)
                    spared |= spare
                if entry.role != "model":
                    self.drop_hosted_calls()
                elif previous != "model":
                    response_id = command.response_id or self.mint("resp")
                event = self.emit(
                    ev.MessageAppended,
                    **messages.message_fields(command.format, entry, message),
                    role=entry.role,
                    turn_id=command.turn_id,
                    based_on=based_on,
                    partial=command.partial and entry.role == "model",
                    truncated=truncated and entry.role == "model",
                    compacts=entry.compacts,
                    covers=tuple(map(list, command.covers)) if entry.compacts else (),
                    continues=entry.role == previous == "model",
                    response_id=command.response_id if entry.role == "model" else None,
                )
                stored.append(event)
                if response_id is not None and (entry.calls or entry.settles):
                    self._issue_calls(command, entry, response_id)
            previous = entry.role
        if spared:  # where an id is reused, the output that a call was spared for may have gone to another
            self._make_way_for_user(command.turn_id, spare=self.state.calls.keys() - spared)
        return Appended(response_id, outputs, stored)

    def _make_way_for_user(self, turn_id: str | None, spare: Collection[str]) -> None:
        self.repair_stale(caller=turn_id, spare=spare)
        self.abort_all(repair_scopes.unanswered_approvals(self.state, spare))

    def _issue_calls(self, command: c.Append, entry: Entry, response_id: str) -> None:
        message_version = self.version
        for call in [call for call in self.state.calls.values() if call.hosted and call.call_id in entry.settles]:
            self.emit(ev.ToolOutputRecorded, key=call.key, format=command.format)
        claims = command.turn_id is not None and self.own_turn(command.turn_id).claims
        for position, spec in enumerate(entry.calls):
            event = self.emit(
                ev.ToolCallIssued,
                **messages.call_fields(command, spec),
                key=self.mint("tc"),
                claims=claims,
                response_id=response_id,
                message_version=message_version,
                position=position,
            )
            self.state.put(self.state.call(event.key)._replace(arguments=spec.arguments))

    # Calls

    def find_call(self, ref: CallRef, *, for_output: bool = False, among: StoredCalls | None = None) -> CallRecord:
        doubt_since = self.now - self.rules.stale_after if for_output else None
        lookup = CallLookup(self.id, self.state, self.rules.past, self.head.state.version, doubt_since)
        return self._recall(lookup.find(ref, among))

    def start_call(self, call: CallRecord, command: c.StartCall) -> CallRecord:
        """Give the call to one worker. For a waiting call, that is its approval."""
        self.require_not_stopped(command.turn_id)
        next_state(call, ev.ToolCallStarted)
        _refuse_hosted(call)
        if repair_scopes.has_expired(call, self.now):
            raise errors.CallExpired(f"Call {call.key} waited past its expires_at. Do not run it.")
        if (until := call.lease_until) is not None and not until <= self.now < until + call.resumable_for:
            raise refusal(call, errors.AlreadyStarted)
        self.emit(
            ev.ToolCallStarted,
            key=call.key,
            actor=self.actor,
            claim_id=self.mint("claim"),
            turn_id=command.turn_id if command.lease_seconds is None else None,  # a job outlives its turn
            lease_seconds=command.lease_seconds,
            resumable_for=command.resumable_for,
            unasked=command.unasked and call.state == "waiting",
        )
        return self.state.call(call.key)

    def release_call(self, call: CallRecord, holder: Holder) -> CallRecord:
        """Give a claim back, as when a tool finds that it must ask a person first."""
        self.require_claim(call, holder)
        self.emit(ev.ToolCallReleased, key=call.key, actor=self.actor)
        return self.state.call(call.key)

    def leave_job(self, call: CallRecord, claim_id: str, *, resumable: bool) -> CallRecord:
        """Let a job's lease run out now. If no other worker is to claim the call, it is stale, and is repaired."""
        self.require_claim(call, Holder(None, claim_id))
        if call.lease is None:
            raise errors.Conflict(f"Call {call.key} has no lease of its own. Release it, or abort it.")
        grace = call.resumable_for / SECOND if resumable else 0
        self.emit(ev.ToolCallReleased, key=call.key, actor=self.actor, resumable_for=grace)
        if not grace:
            self.repair_stale(patient=True)
        return self.state.call(call.key)

    def record_output(self, call: CallRecord, output: Any, *, is_error: bool = False) -> OutputStatus:
        """Give a call its one output: text, parts or any JSON, in a message of the call's own format."""
        return self._take_output(call, call.format, self.rules.write_output(call, output, is_error))

    def settle(
        self, call: CallRecord, *, ran: bool, output: Any, note: str | None, correct: bool = False
    ) -> CallRecord:
        """Record whether an aborted call's tool had run. The abort stays, and the model gets a notice."""
        if not ran and output is not None:
            raise errors.InvalidRequest(
                "A tool that did not run has no output. Say that it ran, or leave the output out and use the note."
            )
        entry = self.rules.write_output(call, texts.NO_OUTPUT if output is None else output, False)
        self.findings.append(call.key)
        if is_known(call, entry.content, ran=ran, has_output=output is not None):
            return call
        require_in_doubt(call, correct=correct)
        return self._settle(call, call.format, entry, ran=ran, note=note)

    def take_finding(self, call: CallRecord, finding: ev.WithOutput, output: Entry | None) -> None:
        """Settle a fork's copy of a call by an event of its source's, unless it has that finding or a later one."""
        ran, version = found_to_have_run(finding), found_at(finding)
        known = self.rules.past.event_at(self.id, call.output_version)
        if ran is None or call.digest is not None or (isinstance(known, ev.CallSettled) and found_at(known) >= version):
            return
        if ran and output is not None:
            self._settle(call, finding.format, output._replace(is_error=finding.is_error), ran=ran, copy_of=version)
        else:
            entry = self.rules.write_output(call, texts.NO_OUTPUT, False)
            self._settle(call, call.format, entry, ran=ran, copy_of=version)

    def _settle(
        self, call: CallRecord, format: str, entry: Entry, *, ran: bool, note: str | None = None, copy_of: int = 0
    ) -> CallRecord:
        corrects = call.settled is not None
        self.drop_hosted_calls()
        self.emit(
            ev.CallSettled,
            **messages.output_fields(call, format, entry),
            ran=ran,
            digest=digest_of(ran, entry.content),
            note=note,
            label=texts.settled_label(call.name, call.call_id, ran=ran, corrects=corrects),
            actor=self.actor,
            corrects=corrects,
            copy_of=copy_of,
        )
        self._tell_if_hidden(call.key)
        return self.state.call(call.key)

    def closes_its_response(self, call: CallRecord) -> bool:
        """Say whether this command closed the last open call of the call's response, so that the model can go on."""
        closing = (ev.ToolOutputRecorded, ev.ToolCallAborted)
        others = (o for o in self.state.calls.values() if o.response_id == call.response_id and o.state in OPEN)
        return any(isinstance(e, closing) and e.key == call.key for e in self.events) and next(others, None) is None

    def _take_output(
        self, call: CallRecord, format: str, entry: Entry, message: bytes | None = None, *, reconciled: bool = False
    ) -> OutputStatus:
        _refuse_hosted(call)
        fields = messages.output_fields(call, format, entry, message)
        if call.state == "detached":
            self.drop_hosted_calls()
        if entry.interim:
            if call.closed_at is not None:
                return "duplicate"  # word that a closed call is running tells nobody anything
            self.emit(ev.ToolCallDetached, **fields)
            return "recorded"

        digest = digest_of(entry.content, entry.is_error)
        if call.closed_at is None:
            self.emit(ev.ToolOutputRecorded, **fields, digest=digest, reconciled=reconciled)
            return "recorded"
        if call.state == "aborted":
            self.findings.append(call.key)
        if call.digest == digest:
            return "duplicate"
        if call.state == "answered" or call.digest is not None:
            raise refusal(call, errors.AlreadyAnswered)
        self.drop_hosted_calls()
        label = texts.late_label(call.name, call.call_id, is_error=entry.is_error)
        self.emit(ev.LateOutputRecorded, **fields, digest=digest, label=label)
        self._tell_if_hidden(call.key)
        return "late"

    # Repair

    def repair_own_turn(self, turn_id: str | None, response_ids: Collection[str] | None = None) -> None:
        aborts = repair_scopes.own_turn(self.situation, turn_id, response_ids)
        self.abort_all(aborts)
        if any(self._is_of_a_lapsed_turn(abort.call, turn_id) for abort in aborts):
            self.repair_stale()

    def repair_stale(
        self,
        *,
        older_than: int | None = None,
        caller: str | None = None,
        patient: bool = False,
        spare: Collection[str] = (),
    ) -> None:
        age = self.rules.stale_after if older_than is None else older_than
        dead, aborts = repair_scopes.stale(self.situation, age, caller=caller, patient=patient, spare=spare)
        if dead is None:
            self.abort_all(aborts)
        else:
            self._end(dead, "expired", aborts)

    def repair_as_of(self, moment: int, age: int) -> None:
        """Close what is stale now and was so at that moment. A claim or a heartbeat since then spares a call."""
        turn_id, keys = repair_scopes.stale_as_of(self.situation, moment, age)
        self.repair_stale(older_than=age, caller=turn_id, spare=keys)

    def abort_call(self, call: CallRecord, command: c.AbortCall, *, overrides: bool = False) -> CallRecord:
        """Abort one call by name. Aborting it again is harmless."""
        if call.state == "aborted":
            return call
        require_unclosed(call)
        is_denial = repair_scopes.is_denial(call, command.reason)
        if command.turn_id is not None and not is_denial:
            self.own_turn(command.turn_id)
        ran = True if command.may_have_run else False if command.never_ran else None
        holder = Holder(command.turn_id, command.claim_id)
        abort = repair_scopes.named(self.situation, call, command.reason, holder, ran=ran, overrides=overrides)
        if not is_denial and self._is_of_a_lapsed_turn(call, command.turn_id):
            self.repair_stale(spare=[call.key])
        self._abort(abort, command.note)
        return self.state.call(call.key)

    def _is_of_a_lapsed_turn(self, call: CallRecord, caller: str | None) -> bool:
        """Aborting such a call is a repair of its turn, and the first repair ends the turn."""
        turn = self.state.turn
        return turn is not None and call.turn_id == turn.id != caller and self.situation.live_turn is None

    def abort_all(self, aborts: Iterable[Abort]) -> None:
        for abort in aborts:
            self._abort(abort)

    def _abort(self, abort: Abort, note: str | None = None) -> None:
        call, reason, scope, outcome = abort
        verdict = self.verdicts.get(call.key) if repair_scopes.asks_a_reconciler(scope, reason) else None
        if verdict is not None:
            self.findings.append(call.key)
        if call.children:
            self.orphaned.append(call)
        if isinstance(verdict, Ran):
            self._take_output(call, call.format, self.rules.write_output(call, verdict.output, False), reconciled=True)
            return
        if isinstance(verdict, NotRun):
            outcome = "not_run"
        text = texts.abort_text(reason, outcome, note)
        if call.hosted:
            fields = {"key": call.key, "format": call.format, "is_error": True, "built": True, "verbatim": False}
        else:
            fields = messages.output_fields(call, call.format, self.rules.write_output(call, text, True))
            if call.state == "detached" and scope != "rewind":
                self.drop_hosted_calls()
        self.emit(
            ev.ToolCallAborted,
            **fields,
            name=call.name,
            reason=reason,
            scope=scope,
            actor=self.actor,
            outcome=outcome,
            text=text,
            reconciled=verdict is not None,
        )

    def drop_hosted_calls(self) -> None:
        """Call this before anything that reaches the model as new input."""
        if self.state.calls:
            self.abort_all(repair_scopes.hosted(self.state))

    # Turns

    def begin_turn(self, command: c.BeginTurn, **task: Any) -> ev.TurnBegan:
        """Take the conversation's lease. Waiting is up to the caller, so here `wait` is refused like `reject`.

        `task` has the event's fields for what a turn takes up.
        """
        origin, heirs, agent = None, set(), command.agent
        if command.resume is not None:
            earlier = self._turn_began(command.resume)
            origin, heirs = earlier.origin or command.resume, {command.resume}
            task.setdefault("context_version", earlier.context_source)
            if self.state.agenda is not None and self.state.agenda.works_for is not None:
                agent = None  # a sub-agent's run stays its parent's
        turn, live = self.state.turn, self.situation.live_turn
        if live is not None and command.on_busy != "interrupt":
            raise errors.TurnInProgress(
                f"Turn {live.id} holds this conversation's lease. Try later, or set on_busy to wait or interrupt."
            )

        if turn is not None and turn.origin == origin and not turn.cancelled:
            heirs.add(turn.id)  # a resumer may have died too, after its caller last heard a turn id
            self.emit(ev.TurnEnded, turn_id=turn.id, reason="resumed", actor=self.actor)
        elif live is not None:
            self._end(live, "interrupted", repair_scopes.interrupted(self.situation, live))
        elif turn is not None and turn.cancelled:
            self.repair_stale()  # nobody adopts what was stopped
        adopted = tuple(call.key for call in self.state.open_calls if call.turn_id in heirs)
        self.repair_stale(spare=adopted)

        began = self.emit(
            ev.TurnBegan,
            turn_id=self.mint("turn"),
            actor=self.actor,
            lease_seconds=command.lease_seconds,
            claims=command.claims,
            resumable_for=command.resumable_for,
            resumes=command.resume,
            origin=origin,
            adopted=adopted,
            is_step=command.is_step,
            agent=agent,
            context=command.context,
            **task,
        )
        self._start_lease(began.turn_id)
        return began

    def leave_turn(self, turn_id: str, command: c.LeaveTurn) -> None:
        """Let the lease run out now, and leave the calls for whoever resumes the turn. Nobody resumes a stopped one."""
        turn = self.state.turn
        if (
            turn is None
            or turn.id != turn_id
            or turn.cancelled
            or (command.unless_finished and self._has_nothing_to_do)
        ):
            self.end_turn(turn_id)
        elif not turn.was_left:
            self.emit(
                ev.TurnLeft, turn_id=turn_id, actor=self.actor, error=command.error, pause_seconds=command.pause_seconds
            )
            self.lease_until = self.now

    @property
    def _has_nothing_to_do(self) -> bool:
        """Say whether an agent's turn has answered, or only waits for decisions."""
        task, calls = self.state.agenda and self.state.agenda.running, self.state.open_calls
        waits = bool(calls) and all(call.state == "waiting" and not call.may_start for call in calls)
        return waits or bool(task and task.answered)

    def end_turn(self, turn_id: str) -> None:
        """Run own-turn repair and give up the lease. For a turn that has ended or was left, nothing is to do."""
        if (turn := self.state.turn) is None or turn.id != turn_id or turn.was_left:
            self._turn_began(turn_id)
            return
        is_an_agents = self.state.agenda is not None and self.state.agenda.running is not None
        self.repair_own_turn(turn_id)
        self._end(turn, "ended", [])
        if is_an_agents:
            self.abort_all(repair_scopes.unused_approvals(self.state))

    def cancel(self) -> TurnRecord | None:
        """Ask the turn to stop, and return it. Where its holder is gone, it ends at once. The inbox is held."""
        turn, live = self.state.turn, self.situation.live_turn
        if turn is None and self.state.run_goes_on:  # the run hears of it as it takes its next step
            self.emit(ev.CancelRequested, turn_id=self.state.last_turn, actor=self.actor)
        if turn is not None and not turn.cancelled:
            self.emit(ev.CancelRequested, turn_id=turn.id, actor=self.actor)
            if live is not None:
                self._start_lease(turn.id)
        if turn is not None and live is None:
            self.repair_stale()
        self.abort_all(repair_scopes.stopped_approvals(self.state))
        if (agenda := self.state.agenda) is not None and agenda.stopped != self.version:
            self.emit(ev.AnswerWaived, reason="stopped", actor=self.actor)
        return turn

    def end_for_redaction(self, caller: str | None) -> None:
        """End any turn but the caller's. Its holder has the old text in memory, and could store it again."""
        if (turn := self.state.turn) is not None and turn.id != caller:
            aborts = repair_scopes.interrupted(self.situation, turn, "cancelled")
            self.emit(ev.TurnEnded, turn_id=turn.id, reason="redacted", actor=self.actor)
            self.abort_all(aborts)

    def _start_lease(self, turn_id: str) -> None:
        self.renews, self.lease_until = True, self.now + self.own_turn(turn_id).lease

    def _end(self, turn: TurnRecord, ending: ev.Ending, aborts: Sequence[Abort]) -> None:
        """End a turn. If it did not get to finish, keep the text that it had streamed, and say why that ends."""
        ending = "cancelled" if turn.cancelled else ending
        self.emit(ev.TurnEnded, turn_id=turn.id, reason=ending, actor=self.actor)
        self.abort_all(aborts)
        if ending != "ended" and (text := self.rules.past.published_text(self.id, turn.id, self.state.last_answer)):
            self._say("model", text, partial=True)
            if ending == "expired":
                self._say("user", texts.ANSWER_CUT_OFF, notice=True)
        if turn.cancelled and not any(call.reason == "stopped" for call in self.aborted):
            self._say("user", texts.TURN_STOPPED, notice=True)

    def _say(self, role: Role, text: str, **marks: bool) -> None:
        if (format := self.state.format) is not None:
            self.drop_hosted_calls()
            entry = self.rules.write_text(format, role, text)
            fields = messages.message_fields(format, entry, jsonio.dumps(entry.message))
            self.emit(ev.MessageAppended, **fields, role=role, **marks)

    # Edits. Each is an event, and the log stays whole.

    def compact(self, through: int, summary: str) -> None:
        self.emit(ev.Compacted, through=through, summary=summary, label=texts.SUMMARY_LABEL, actor=self.actor)

    def shorten(self, through: int, max_characters: int, since: int = 0) -> None:
        self.emit(ev.OutputsShortened, through=through, max_characters=max_characters, since=since, actor=self.actor)

    def rewind(self, to_version: int, kept: BranchView, caller: str | None, *, tells: bool) -> None:
        """Make the transcript what it was at a version. A call that stays keeps its output.

        `kept` has the versions of that branch. If it `tells`, the model gets a notice of each act that is not there.
        """
        require_reached(to_version, self.version)
        if to_version == self.version:
            return
        if caller is None and self.state.agenda is not None and self.state.agenda.running is not None:
            self.repair_stale()  # or a worker would resume the dead turn on the new branch
        past = self.rules.past
        background = [call for call in past.unclosed_calls(self.id) if not call.is_held]
        unclosed = {call.key: self._recall(call) for call in background} | self.state.calls
        cut = [call for call in unclosed.values() if call.closed_at is None and call.message_version not in kept]
        self.abort_all(repair_scopes.rewound(sorted(cut)))
        untold = acts.untold_by_rewind(past, self.id, kept, self.aborted) if tells else []
        if untold:
            self.drop_hosted_calls()
        self.emit(ev.Rewound, to_version=to_version, actor=self.actor, restores=True, tells=tells)
        self._tell_of(untold)

    def _tell_if_hidden(self, key: str) -> None:
        """Call this when more becomes known of a closed call, which a rewind may have cut off."""
        if self.state.epoch:  # or there was no rewind
            self._tell_of(acts.untold_news(self.rules.past, self.state.call(key), self.events))

    def _tell_of(self, calls: Iterable[CallRecord]) -> None:
        for call in calls:
            self.drop_hosted_calls()
            self.emit(ev.CallLeftBehind, **acts.notice_fields(call))

    def replace_messages(
        self,
        cause: Literal["rejected", "withheld"],
        replacements: Mapping[int, Any],
        detail: str = "",
        erased_lengths: Mapping[int, int] | None = None,
        *,
        inherited: bool = False,
    ) -> None:
        """Put other messages, or nothing, in the place of those that the events with these versions hold."""
        require_reached(max(replacements), self.version)
        listed = {version: {"version": version, "message": replacements[version]} for version in sorted(replacements)}
        for version, length in (erased_lengths or {}).items():
            listed[version]["erased_length"] = length
        fields = {"cause": cause, "detail": detail, "inherited": inherited, "actor": self.actor}
        self.emit(ev.MessagesReplaced, replacements=(*listed.values(),), **fields)

    def restore(self, events: Iterable[ev.DomainEvent]) -> None:
        """Begin the conversation with events from elsewhere, keeping their versions and times."""
        if self.version:
            raise errors.ConversationExists(
                "The target conversation already exists. Choose another id, or erase it first."
            )
        self.may_bring_a_past = True
        self.events = [replace(event, originator_id=self.id) for event in events]
        for event in self.events:
            self.state.evolve(event)
            self.projector.take(event, self.state)

    def fork(self, source: str, events: Iterable[ev.DomainEvent]) -> None:
        """Begin the conversation as a copy of another. It may be someone else's, so it gets no hold's reason."""
        self.restore(replace(event, reason="") if isinstance(event, ev.HoldPlaced) else event for event in events)
        self.emit(ev.Forked, source=source, actor=self.actor)
        if self.state.turn is not None:
            self.emit(ev.TurnEnded, turn_id=self.state.turn.id, reason="forked", actor=self.actor)
        self.abort_all(repair_scopes.forked(self.state))

    # What an application keeps

    def update(self, details: Details, parent_created_at: int = 0) -> None:
        """`parent_created_at` is given where the caller names a parent that exists."""
        descent, prefix = self.state.descent, sharers_prefix(self.state.details.metadata)
        links = parent_created_at and not descent.to(details.parent or "", parent_created_at)
        if links or jsonio.dumps(tuple(details)) != jsonio.dumps(tuple(self.state.details)) or not self.version:
            fields = details._asdict() | {"parent_created_at": parent_created_at}
            self.emit(ev.ConversationUpdated, **fields, actor=self.actor)
        old, new = descent.parent, self.state.descent.parent
        self.breaks_a_tie |= old is not None and (new is None or new.id != old.id)
        self.breaks_a_tie |= prefix not in (None, sharers_prefix(details.metadata))

    def relink(self, descent: Descent) -> None:
        if descent != self.state.descent:
            self.emit(ev.Relinked, **descent.as_json(), actor=self.actor)

    def annotate(self, message_id: str, metadata: Any) -> None:
        self.emit(ev.MessageAnnotated, message_id=message_id, metadata=metadata, actor=self.actor)

    # How long it is kept

    def hold(self, reason: str) -> None:
        if self.state.retention.held_at is None or self.state.retention.reason != reason:
            self.emit(ev.HoldPlaced, reason=reason, actor=self.actor)

    def lift_hold(self) -> None:
        if self.state.retention.held_at is not None:
            self.emit(ev.HoldLifted, actor=self.actor)

    def expire_at(self, time: int | None) -> None:
        if time != self.state.retention.expires_at:
            self.emit(ev.ExpirySet, expires_at=time, actor=self.actor)

    # What a loop reports

    def report_request(
        self, command: c.ReportRequest, facts: Mapping[str, Any], entries: Entries
    ) -> tuple[Appended, list[CallRecord]]:
        """Put a request on record with its response. Returns that append, and the calls that it claimed."""
        self.require_known_turn(command.turn_id)
        truncated = ending(command.finish_reason) == "length"
        appended = self.append(command.as_append(), entries, truncated=truncated) if entries else Appended(None, [], [])

        def marked(field: str, marks: Collection[str]) -> list[CallRecord]:
            calls = [call for call in self.issued if call.response_id == appended.response_id]
            messages.check_marks(field, marks, calls)
            return [call for call in calls if (call.call_id or call.name) in marks]

        self.abort_all(repair_scopes.cut_off(marked("cut_off", command.cut_off)))
        if command.turn_id is not None and (minted_version(command.turn_id) or 0) < self.state.redacted_turns:
            facts = {**facts, "partial_text": None, "error": None}  # they may quote what was redacted
        self.emit(ev.ModelRequestFinished, response_id=appended.response_id, **facts)
        # A response that comes in as its turn is cancelled is kept, and none of its tools is started.
        stopping = self.state.turn is not None and self.state.turn.cancelled
        claim = c.StartCall(turn_id=command.turn_id)
        started = [self.start_call(call, claim) for call in marked("start", command.start) if not stopping]
        if command.ends_turn and command.turn_id is not None and not (command.unless_unread and self.has_unread):
            self.end_turn(command.turn_id)
        return appended, started

    def report_attempt(self, call: CallRecord, command: c.ReportAttempt, output: Any, effect_data: Any) -> OutputStatus:
        self.require_known_turn(command.turn_id)
        status = "recorded" if output is None else self.record_output(call, output, is_error=command.outcome != "ok")
        if status == "duplicate":
            return status
        self.emit(
            ev.ToolAttemptFinished,
            key=call.key,
            name=call.name,
            outcome=command.outcome,
            attempt=command.attempt,
            seconds=command.seconds,
            turn_id=command.turn_id,
            failure=command.failure,
            disposition=command.disposition,
            error=command.error,
        )
        if command.retry_in_seconds is not None:
            self.require_running(call, command.turn_id)
            due_at = self.now + micros(command.retry_in_seconds)
            self.emit(ev.RetryScheduled, key=call.key, attempt=command.attempt, due_at=due_at)
        if command.effect is not None:
            self.emit(ev.EffectPublished, key=call.key, name=command.effect, data=effect_data)
            if call.closed_at is not None:
                self._tell_if_hidden(call.key)
        return status

    def report_recovery(self, command: c.ReportRecovery) -> None:
        self.require_floor(command.turn_id, "a recovery")
        self.emit(ev.RecoveryDecided, **vars(command))

    # Checks that the commands share

    def own_turn(self, turn_id: str) -> TurnRecord:
        """Return the caller's turn, unless it has ended. A lease that has merely run out ends nothing."""
        if (turn := self.state.turn) is not None and turn.id == turn_id and not turn.was_left:
            return turn
        self._turn_began(turn_id)
        raise errors.TurnEnded(f"Turn {turn_id} has ended, so only its outputs are still taken. Begin a new turn.")

    def require_not_stopped(self, turn_id: str | None) -> None:
        if turn_id is not None and self.own_turn(turn_id).cancelled:
            raise errors.TurnEnded(f"Turn {turn_id} was cancelled, so it may start no tool. End the turn.")

    def require_floor(self, turn_id: str | None, action: str) -> None:
        """Let the caller act if it is the current turn, or if no turn is live."""
        if turn_id is not None:
            self.own_turn(turn_id)
        elif self.situation.live_turn is not None:
            raise errors.TurnInProgress(
                f"A turn is live, so {action} needs its turn_id. Send that, or wait for it to end."
            )

    def require_running(self, call: CallRecord, turn_id: str | None) -> None:
        """Refuse unless the call has been claimed, in this turn or with none."""
        if turn_id is not None:
            self.own_turn(turn_id)
        require_unclosed(call)
        if not call.claimed:
            raise errors.Conflict(f"Call {call.key} has not been claimed. Start it first.")
        if call.turn_id != turn_id:
            raise refusal(call, errors.AlreadyStarted)

    def require_claim(self, call: CallRecord, holder: Holder) -> None:
        """Refuse unless the call is this very holder's to run."""
        self.require_running(call, holder.turn_id if call.lease is None else None)
        if not repair_scopes.owns(holder, call):
            raise refusal(call, errors.AlreadyStarted)

    def require_version(self, expected: int | None) -> None:
        if expected is not None and expected != self.version:
            raise errors.VersionConflict(
                f"The conversation is at version {self.version}, not at expected_version {expected}. Read it again.",
                version=self.version,
            )
        self.may_bring_a_past |= expected == 0

    def require_known_turn(self, turn_id: str | None) -> None:
        """A turn that has ended may still report: what it spent was spent."""
        if turn_id is not None and (self.state.turn is None or self.state.turn.id != turn_id):
            self._turn_began(turn_id)

    def _turn_began(self, turn_id: str) -> ev.TurnBegan:
        version = minted_version(turn_id)
        event = self.rules.past.event_at(self.id, version) if version else None
        if not isinstance(event, ev.TurnBegan) or event.turn_id != turn_id:
            raise errors.UnknownTurn(
                f"This conversation has no turn {errors.quoted(turn_id)}. Use the id that beginning it gave."
            )
        return event

    def _recall(self, call: CallRecord) -> CallRecord:
        if call.key not in self.state.calls and call.key not in self.state.recalled:
            self.state.put(call)
        return self.state.call(call.key)

    def mint(self, prefix: str) -> str:
        return mint(prefix, self.version + 1, self.nonce)


def require_reached(version: int, newest: int) -> None:
    if version > newest:
        raise errors.InvalidRequest(f"The conversation has no version {version}. It is at version {newest}.")


def _refuse_hosted(call: CallRecord) -> None:
    if call.hosted:
        raise errors.InvalidRequest(
            f"Call {call.key} is run by the provider, whose own response must bring its result."
        )
