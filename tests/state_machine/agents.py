"""The state machine's rules for the inbox, approvals, workers and sub-agents."""

from contextlib import suppress

from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

import turnlog
from tests.formats import wire
from tests.state_machine.asked import LONGEST_PAUSE, Input, SubAgent
from tests.state_machine.calls import CallRules, actors, either, formats, has_calls, has_turns, recent, secret_of
from tests.state_machine.lines import tokens
from tests.state_machine.model import Refused
from tests.support.chat import CHAT, calls
from turnlog.services.maintenance import integrity
from turnlog.services.operations import children, inbox, turns, work

AGENTS = ["support", "sales"]
LEASE, GRACE, MAX_TRIES = 30, 600, 2
agents = st.sampled_from(["support", *AGENTS])
ways = st.sampled_from(["queue", "queue", "steer", "steer", "attended", "attended, for nobody"])
owners = st.sampled_from(["ann", "bob"])
has_inputs = precondition(lambda self: self.inputs)


class AgentRules(CallRules):
    def start_afresh(self):
        super().start_afresh()
        self.inputs, self.last_change = [], (0, 0)

    def listed(self, side, agent=None):
        return [info.id for info in self.store(side).conversations(needs_answer=True, agent=agent).conversations]

    # The inbox

    @rule(side=either, agent=agents, way=ways, is_empty=st.sampled_from([False, False, False, True]), format=formats)
    def someone_sends(self, side, agent, way="queue", is_empty=False, format=CHAT, **options):
        model, token = self.model, self.text()
        context = {"for": token[1:-1]} if self.sent % 3 else None
        sent = Input(
            None if is_empty else token, format, None if "nobody" in way else agent, context, "attended" in way
        )
        request = {"key": token, "format": format, "agent": sent.agent, "context": context, "attended": sent.attended}
        request["messages"] = [] if is_empty else wire.say(format, self.spoken(token))
        request["mode"] = "steer" if way == "steer" else "queue"
        request |= {"client_id": f"page {token}" if self.sent % 2 else None} | options
        result = self.send(side, inbox.send, **request)
        assert self.send(1 - side, inbox.send, **request) == result

        can_steer = way == "steer" and not (model.turn and model.turn.cancelled)
        if can_steer and (model.live or model.open or model.dead_turn):
            assert not result.queued
        elif not (can_steer and model.debts):
            assert result.queued
        sent.id, sent.client_id = result.id, None if is_empty else request["client_id"] or result.id
        self.inputs.append(sent)
        self.secrets += [secret_of(token)] * (not is_empty)
        if step := model.send(sent, steers=not result.queued):
            self.stored(step, format, result)
            self.seen.add("steered")

    @rule(side=either, agent=agents, way=ways, owner=owners, changes=st.booleans())
    def someone_sends_as_the_owner(self, side, agent, way, owner, changes):
        if changes:
            self.model.owner = self.chat(1 - side).update(owner=owner).owner
        self.both(lambda: self.model.require_owner(owner), lambda: self.someone_sends(side, agent, way, owner=owner))

    @has_inputs
    @rule(side=either, back=recent)
    def someone_withdraws(self, side, back):
        sent = self.inputs[-min(back, len(self.inputs))]
        _, result = self.both(lambda: self.model.withdraw(sent), lambda: self.chat(side).withdraw(sent.id))
        self.seen |= {"withdrawn"} if result else set()

    @precondition(lambda self: any(one.attended for one in self.inputs))
    @rule(side=either, back=recent, agent=st.none() | agents)
    def a_caller_takes_its_input(self, side, back, agent):
        attended = [one for one in self.inputs if one.attended]
        self.take_attended(side, attended[-min(back, len(attended))], agent)

    def take_attended(self, side, sent, agent):
        model = self.model
        try:
            inputs = model.up_to(sent)
        except Refused:
            self.both(lambda: model.up_to(sent), lambda: self.send(side, turns.begin_turn, takes=sent.id))
            return
        may_wait = len(inputs) > 1 or model.debts or model.dead_turn
        with suppress(*[turnlog.TurnInProgress] * bool(may_wait and self.quiet_for < 2 * LONGEST_PAUSE)):
            began = self.send(side, turns.begin_turn, takes=sent.id, agent=agent, lease_seconds=LEASE)
            model.told_of_a_stop = False
            self.took(side, began, inputs, model.take(inputs, LEASE, False, 0, agent))
            self.seen.add("attended")

    def took(self, side, began, inputs, steps):
        self.began(began)
        appended = [event for event in self.chat(side).events() if event.data.get("queued_version")]
        for step, sent, event in zip(
            steps[::-1], [one for one in inputs if one.says][::-1], appended[::-1], strict=False
        ):
            step.format, step.version, step.message_id = sent.format, event.version, f"msg_{event.version}"
            assert event.data["client_id"] == sent.client_id

    # Workers

    @rule(side=either, agent=agents, claims=st.booleans())
    def a_worker_takes_up(self, side, agent, claims):
        self.take_up(side, agent, claims)

    def take_up(self, side, agent, claims=True):
        """It does something if the conversation is listed for its agent, and only then."""
        model, before, is_listed = self.model, self.chat(side).info(), self.listed(1 - side, agent) == [self.name]
        options = {"lease_seconds": LEASE, "resumable_for": GRACE, "max_tries": MAX_TRIES, "claims": claims}
        began = self.send(side, work.take_up, agent=agent, **options).turn
        after, dead, model.told_of_a_stop = self.chat(side).info(), model.dead_turn, False
        assert (after.version > before.version) == is_listed
        if not is_listed:
            return None
        assert agent in model.may_be_asked()
        resumed = next((turn for turn in self.turns if began and turn.id == began.resumes), None)
        if not (began and (dead or began.open_calls)):
            model.stale()
        if began is None:
            return self.check_giving_up(side, before.version, agent)
        if after.inbox < before.inbox:
            inputs = model.next_inputs
            assert inputs[-1].agent == agent and not (dead or resumed or model.open)
            assert not any(debt.is_sure for debt in model.debts), "what is owed goes before the inbox"
            model.debts = []
            self.took(side, began, inputs, model.take(inputs, LEASE, claims, GRACE, agent))
            self.seen.add("taken up")
            return began
        if dead:
            assert (resumed, began.context) == (dead, dead.context)
            dead.setbacks += not dead.was_handed_over
        else:
            assert (agent, began.context, resumed) in [(debt.agent, debt.context, debt.turn) for debt in model.debts]
        model.begin(LEASE, claims, GRACE, False, resumed, agent, began.context)
        model.turn.context, model.turn.setbacks = began.context, resumed.setbacks if resumed else 0
        self.began(began)
        self.seen.add("resumed" if dead else "owed")
        return began

    def check_giving_up(self, side, version, agent):
        for event in self.chat(side).events():
            if event.version > version and event.type == "AnswerGivenUp":
                (turn,) = [turn for turn in self.turns if turn.id == event.data["turn_id"]]
                assert turn.agent == agent and turn.setbacks >= MAX_TRIES
                assert [info.id for info in self.store(side).conversations(given_up=True).conversations] == [self.name]
                self.model.gave_up(turn)
                self.learn_unused_approvals(side)
                self.seen.add("given up")

    @has_turns
    @rule(side=either, back=st.sampled_from([1, 1, 2]), how=st.sampled_from(["hands over", "fails", "gives up"]))
    def a_turn_is_left(self, side, back, how):
        turn, error = self.turns[-min(back, len(self.turns))], None if how == "hands over" else "ValueError"
        if how == "gives up":
            self.both(lambda: self.model.give_up(turn), lambda: self.send(side, work.give_up, turn.id, error=error))
        else:
            self.both(
                lambda: self.model.leave(turn, error), lambda: self.send(side, turns.leave_turn, turn.id, error=error)
            )
        self.learn_unused_approvals(side)

    # Approvals and sub-agents

    @has_calls
    @rule(side=either, back=recent, approves=st.booleans(), below=st.booleans())
    def someone_decides(self, side, back, approves, below=False):
        call, chat = self.call(back), self.chat(side)
        below = below and call.sub_agent and call in self.model.open
        predict, key = (self.model.decide_below, call.sub_agent.key) if below else (self.model.decide, call.key)
        _, result = self.both(lambda: predict(call, approves), lambda: (chat.approve if approves else chat.deny)(key))
        if result:
            self.seen.add("decided below" if result.key != call.key else "approved" if approves else "refused")

    @precondition(lambda self: self.model.open and self.turns)
    @rule(side=either, who=actors, back=recent)
    def a_call_gets_a_sub_agent(self, side, who, back):
        call, turn = self.model.open[-min(back, len(self.model.open))], self.actor(who)[0] or self.turns[-1]
        if call.sub_agent:
            return
        child = self.store(side).conversation(f"{self.name} under {call.key}")
        _, linked = self.both(
            lambda: self.model.call_child(turn),
            lambda: self.send(side, children.call_child, call.key, turn_id=turn.id, child=child.id),
        )
        if linked:
            with child.turn(messages=wire.say(CHAT), format=CHAT) as working:
                (waiting,) = working.append([calls("inner")], CHAT, waiting=["inner"]).open_calls
            call.sub_agent = SubAgent(child.id, waiting.key)

    # Single moves seldom line up into these.

    def a_worker_begins(self, side, agent):
        """Returns whether a worker now holds a turn."""
        self.every_tool_answers(side)
        if self.model.turn:
            self.turn_beats_or_ends(side, back=1, ends=True)
        self.someone_sends(side, agent)
        return self.any_worker_takes_up(1 - side)

    def any_worker_takes_up(self, side):
        self.the_list_agrees_with_what_was_asked()
        return any(self.take_up(side, agent) for agent in AGENTS)

    @rule(side=either, sent=st.lists(st.tuples(agents, ways, formats), min_size=2, max_size=4), withdraws=st.booleans())
    def inputs_queue_up_and_are_answered(self, side, sent, withdraws):
        for agent, way, format in sent:
            self.someone_sends(side, agent, way, False, format)
        if withdraws:
            self.someone_withdraws(1 - side, 2)
        for _ in sent:
            self.every_tool_answers(side)
            if self.model.inbox and self.model.inbox[0].attended:
                self.take_attended(side, self.model.inbox[0], None)
            self.any_worker_takes_up(1 - side)
            self.the_other_store_sees_what_the_model_holds()
            if self.model.live:
                self.model_responds(side, "current", {}, None, based=False)
                self.turn_beats_or_ends(side, back=1, ends=True)

    @rule(side=either, agent=agents, reaped=st.booleans(), how=st.sampled_from(["dies", "fails", "hands over"]))
    def a_workers_turns_keep_ending_early(self, side, agent, reaped, how):
        if not self.a_worker_begins(side, agent):
            return
        for _ in range(MAX_TRIES):
            self.model_responds(side, "current", {"a": "issued"}, None, based=False)
            if how != "dies":
                self.a_turn_is_left(side, 1, how)
            self.time_passes(0 if how == "hands over" else LEASE)
            if reaped:
                self.stale_repair(side, None)
            last = self.turns[-1]
            if not self.any_worker_takes_up(1 - side):
                assert last.setbacks >= MAX_TRIES
                return
        assert how == "hands over" or self.turns[-1].chain is not last.chain, "it was to be given up"

    @rule(
        side=either,
        agent=agents,
        state=st.sampled_from(["waiting", "waiting", "detached"]),
        delegates=st.booleans(),
        meanwhile=st.lists(st.sampled_from(["ends", "ends", "queue", "steer", "stop", "time"]), max_size=3),
        approves=st.booleans(),
    )
    def an_agent_waits_for_news(self, side, agent, state, delegates, meanwhile, approves):
        if not self.a_worker_begins(side, agent):
            return
        self.model_responds(side, "current", {"a": state}, 600, based=False)
        if delegates and self.model.open:
            self.a_call_gets_a_sub_agent(side, "current", 1)
        for what in meanwhile:
            if what == "ends":
                self.turn_beats_or_ends(side, back=1, ends=True)
            elif what == "stop":
                self.someone_cancels(1 - side)
            elif what == "time":
                self.time_passes(601)
            else:
                self.someone_sends(1 - side, agent, what)
        if state == "waiting":
            self.someone_decides(1 - side, 1, approves)
        else:
            self.tool_answers(1 - side, "nobody", 1, "key", "<paid>")
        self.turn_beats_or_ends(side, back=1, ends=True)
        self.any_worker_takes_up(side)

    # What holds after each step

    @property
    def quiet_for(self):
        """The seconds for which nothing has been written, at least."""
        if (version := self.chat(0).info().version) != self.last_change[0]:
            self.last_change = version, self.model.now
        return self.model.now - max(self.last_change[1], self.model.turn.until if self.model.turn else 0)

    @property
    def sub_agents(self):
        return [call.sub_agent for call in self.model.calls if call.sub_agent]

    @invariant()
    def the_list_agrees_with_what_was_asked(self):
        """Forks and sub-agents are never on it."""
        if listed := self.listed(1 - self.side):
            assert listed == [self.name] and self.model.may_be_asked()
        elif self.model.must_be_listed(float("inf")):
            assert not self.model.must_be_listed(self.quiet_for)

    @invariant()
    def the_inbox_and_the_sub_agents_are_as_the_model_holds(self):
        if self.inputs:
            self.check_inbox(self.chat(1 - self.side))
        for sub_agent in self.sub_agents:
            call = self.store(1 - self.side).conversation(sub_agent.id).call(sub_agent.key)
            assert (call.reason or ("approved" if call.approved else None)) == sub_agent.decision

    @invariant()
    def the_draft_says_whether_more_is_to_come(self):
        """A page's stream ends on any status but these, so it must neither miss an answer nor wait for none."""
        model, draft = self.model, self.chat(1 - self.side).draft()
        assert (draft.owner, draft.status in ("answering", "stopping")) == (model.owner, model.live)
        if draft.status == "stopping":
            assert model.turn.cancelled
        elif draft.status == "waiting":
            assert model.open and all(call.state == "waiting" for call in model.open)
        elif draft.status == "due":
            assert model.debts or model.dead_turn or model.next_inputs
        if model.must_be_listed(float("inf")):
            assert draft.status in ("due", "overdue")

    def check_inbox(self, chat):
        assert [(one.id, one.client_id, one.agent, tokens(one.text)) for one in chat.inbox()] == [
            (one.id, one.client_id, one.agent, [one.says] * bool(one.says)) for one in self.model.inbox
        ]

    def check_a_rebuild(self):
        for sub_agent in self.sub_agents:
            assert integrity.verify(self.backends[0].engine, f"default/{sub_agent.id}") == []
            self.store(0).conversation(sub_agent.id).erase()
        live = self.db.sql("SELECT * FROM turnlog_agenda")
        super().check_a_rebuild()
        assert self.db.sql("SELECT * FROM turnlog_agenda") == live
