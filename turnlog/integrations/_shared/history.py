"""Keeping a framework's history and the log in step, for the frameworks that hold a history of their own.

The two are joined at the newest message that both have. What follows it in the history is stored, and what
follows it in the log is restored. What comes before it is left alone, so a history may be trimmed or summarised.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import Generic

from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, UnknownCall, quoted
from turnlog.domain.texts import abort_text
from turnlog.formats.steps import Step
from turnlog.integrations._shared.codec import Codec, CodecExchange, M
from turnlog.integrations._shared.journal import Journal, locked


class FrameworkHistory(Generic[M]):
    def __init__(self, journal: Journal, codec: Codec[M], *, stepwise: bool = False) -> None:
        self.journal = journal
        self.codec = codec
        self.lock = journal.lock
        # True where the framework saves each step itself. A history that lacks the end of a finished run has
        # then been edited on purpose, and the log follows it.
        self.leads = False
        self._stepwise = stepwise  # no lease covers the framework's load, or the time between two steps
        self._joined = False
        self._replayed = False  # a tool was spared, because its call was closed
        self._aliases: dict[int, str | None] = {}  # the ids that a client which resent them gave to steps, by version
        self._ahead: Step | None = None  # the response written ahead, until the framework is seen to have it

    def go_on(self, journal: Journal) -> None:
        """Carry the run over to its next turn."""
        journal.seen, journal.claimed = self.journal.seen, self.journal.claimed
        self.journal, self.lock = journal, journal.lock

    @locked
    def open(self, messages: Sequence[M], *, closing: bool = True) -> list[M]:
        """Restore what a run's history lacks. Its new input is not stored yet, as the framework may redact it."""
        self._joined = self._replayed = False
        return self._reconcile(messages, closing=closing, store_input=False)

    @locked
    def before_model(self, messages: Sequence[M]) -> list[M]:
        """Store what is new, and return the history with one output for each call."""
        return self._reconcile(messages, closing=True, store_input=True)

    @locked
    def after_run(self, messages: Sequence[M]) -> None:
        """Store the end of a run."""
        self._joined = True
        self._reconcile(messages, closing=False, store_input=True)

    @locked
    def write_ahead(
        self, response: M, waiting: Collection[str], started: Collection[str] = (), *, watched: bool
    ) -> None:
        """Store a response if it has calls, and claim those that have `started` with it."""
        journal = self.journal
        journal.require_turn()
        if self._ahead is not None:  # the framework threw that one away, and asked again
            journal.rewind(self._ahead)
            self._ahead = None
        if self.codec.calls(response):
            self._ahead = journal.write_ahead([self.codec.write(response)], waiting, watched=watched)
            for slot in self._ahead.calls:
                if slot.call_id in started:
                    journal.claim(slot.key)

    @locked
    def claim(self, messages: Sequence[M], call_id: str) -> tuple[str, M | None]:
        """Claim a call of the history's last response. Gives its key, and its output if it must not run."""
        codec, journal = self.codec, self.journal
        response = next((m for m in reversed(messages) if call_id in dict(codec.calls(m))), None)
        if response is None:
            raise UnknownCall(f"No message of this run holds the call {quoted(call_id)}, so its tool does not run.")
        step = self._find(response)
        if step is not None and step is self._ahead and all(slot.call_id != call_id for slot in step.calls):
            journal.rewind(step)  # the framework has edited its calls
            step = None
        if step is None:
            self._reconcile(messages, closing=False, store_input=True, restoring=False)
            step = self._find(response)
        self._ahead = None
        calls = [call for call in journal.view.calls(step) if call.call_id == call_id] if step else []
        if step is None or not calls:
            raise UnknownCall(f"The call {quoted(call_id)} is not in its stored response, so its tool does not run.")
        key = next((call for call in calls if call.key not in journal.claimed), calls[-1]).key
        if journal.claim(key):
            return key, None
        self._replayed = True
        return key, next(codec.read_output(step, output) for output in step.outputs if output.call.key == key)

    def record(self, key: str, output: M) -> None:
        self.journal.finished(key, self.codec.write(output))

    def _reconcile(self, messages: Sequence[M], *, closing: bool, store_input: bool, restoring: bool = True) -> list[M]:
        codec, journal = self.codec, self.journal
        journal.require_turn()
        version = journal.view.state.version
        exchanges = self._group(messages)
        responses = [exchange for exchange in exchanges if codec.role(exchange.head) == "model"]
        known, new, tail = self._join(exchanges)
        last = next((exchange for exchange in reversed(known) if codec.role(exchange.head) == "model"), None)
        for exchange in responses[-1:]:
            exchange.outputs = [output for output in exchange.outputs if not codec.is_stand_in(output)]
        if last is not None:
            self._store_outputs(last)

        read_up_to = version if journal.seen is None else journal.seen
        if restoring and not self._joined:
            self._joined, read_up_to = True, version
            tail = self._follow(tail) if known else tail
            if closing and store_input and (self._replayed or not new) and last is not None:
                self._refuse_stale(last, tail)
        else:
            tail = []
        if self._stepwise:  # the framework saves a request's input even if the request is then refused
            new = [e for e, after in zip_longest(new, new[1:]) if after is None or not self._said_again(e, after)]
        previous = known[-1] if known and not tail else None
        repeated = bool(new) and self._repeats(new[0])
        if repeated and tail:
            tail = tail[:-1]
        elif repeated and previous is not None and codec.alike(previous.head, journal.view.steps[-1]):
            known.pop()

        fresh = new[repeated:]
        while fresh and codec.role(fresh[-1].head) != "model" and not store_input:
            fresh.pop()
        if journal.view.state.open_calls and not closing and not any(e in responses for e in fresh):
            fresh = []  # input that came with a pause must not replace the calls that wait
        journal.add([codec.write(m) for e in fresh for m in (e.head, *self._paired(e))])
        if closing:
            journal.close_calls("hanging" if any(exchange in responses for exchange in fresh) else None)
            journal.require_closed()
        self._ahead = None

        restored = [codec.read(step) for step in tail]
        for exchange in responses:
            self._complete(exchange, closing=closing, last=exchange is last)
        have = {codec.id(exchange.head) for exchange in (*exchanges, *restored)}
        news = [codec.read(step) for step in self._arrivals(read_up_to) if codec.step_id(step) not in have]
        journal.seen = journal.view.state.version
        ordered = (*known, *restored, *new, *news) if store_input else (*known, *restored, *news, *new)
        return [message for exchange in ordered for message in (exchange.head, *exchange.outputs)]

    def _group(self, messages: Sequence[M]) -> list[CodecExchange[M]]:
        """Put each output with the newest response that has its call, however far from it the output stands."""
        exchanges: list[CodecExchange[M]] = []
        owners: dict[str, CodecExchange[M]] = {}
        for message in messages:
            if self.codec.role(message) != "output":
                exchanges.append(CodecExchange(message))
                owners.update((id, exchanges[-1]) for id, _ in self.codec.calls(message))
            elif owner := owners.get(self.codec.answers(message)):
                owner.outputs.append(message)
            elif exchanges:
                exchanges[-1].outputs.append(message)  # such as the answer to a call that could not be parsed
        return exchanges

    def _join(
        self, exchanges: list[CodecExchange[M]]
    ) -> tuple[list[CodecExchange[M]], list[CodecExchange[M]], list[Step]]:
        """Split a history into what the log has and what is new, and give the steps that follow the former."""
        codec, steps = self.codec, self.journal.view.steps
        places = {id: place for place, e in enumerate(exchanges, 1) if (id := codec.id(e.head)) is not None}
        cut, after = 0, 0
        for index in reversed(range(len(steps))):
            ids = (codec.step_id(steps[index]), self._aliases.get(steps[index].version))
            if place := max(places.get(id or "", 0) for id in ids):
                cut, after = max(cut, place), after or index + 1
            if after and steps[index].role == "model":  # input and notices since then may stand in either order
                break
        tail = list(steps[after:])

        answers = [place for place, e in enumerate(exchanges[cut:], cut) if codec.role(e.head) == "model"]
        if answers and not self._joined:
            for index in reversed(range(len(tail))):
                if codec.alike(exchanges[answers[-1]].head, tail[index]):
                    self._aliases[tail[index].version] = codec.id(exchanges[answers[-1]].head)
                    cut, tail = answers[-1] + 1, tail[index + 1 :]
                    break
        while tail and cut < len(exchanges) and tail[0].role != "model" and codec.alike(exchanges[cut].head, tail[0]):
            if cut == len(exchanges) - 1 and any(step.role == "model" for step in tail):
                break  # the same words again, after an answer, are a new message
            cut, tail = cut + 1, tail[1:]
        return exchanges[:cut], exchanges[cut:], tail

    def _find(self, response: M) -> Step | None:
        codec, id = self.codec, self.codec.id(response)
        steps = [step for step in reversed(self.journal.view.steps) if step.role == "model"]
        found = next((step for step in steps if id is not None and codec.step_id(step) == id), None)
        if found is None and codec.calls(response):  # a client has rebuilt its history
            return next((step for step in steps if codec.alike(response, step)), None)
        return found

    def _follow(self, tail: list[Step]) -> list[Step]:
        """Rewind the steps that the framework dropped on purpose. Gives those to restore."""
        own = [step for step in tail if self.codec.wrote(step)]
        if not self.leads or not own:
            return tail
        view = self.journal.view
        doubted = own if self._stepwise else own[-1:]
        if view.last_death > own[-1].version or any(call.claimed for step in doubted for call in view.calls(step)):
            return tail  # their run broke off, so the framework may simply have failed to save them
        self.journal.rewind(own[0])
        return [step for step in self.journal.view.steps if step in tail]

    def _refuse_stale(self, last: CodecExchange[M], tail: list[Step]) -> None:
        answers = [step for step in tail if step.role == "model"]
        if answers and not answers[-1].calls and self.codec.calls(last.head) and (step := self._find(last.head)):
            aborted = any(call.state == "aborted" for call in self.journal.view.calls(step))
            raise (AlreadyAborted if aborted else AlreadyAnswered)(
                f"The calls that this run resumes were {'aborted' if aborted else 'answered'}, and the conversation "
                "has moved on. No tool was run again. Send a new message."
            )

    def _repeats(self, exchange: CodecExchange[M]) -> bool:
        """A user message that equals the log's last one, which no model has answered, is a retry."""
        steps = self.journal.view.steps
        return bool(steps) and steps[-1].role == "user" and self.codec.alike(exchange.head, steps[-1])

    def _said_again(self, first: CodecExchange[M], second: CodecExchange[M]) -> bool:
        codec, a, b = self.codec, first.head, second.head
        return codec.role(a) == codec.role(b) == "user" and codec.says(a) == codec.says(b)

    def _store_outputs(self, exchange: CodecExchange[M]) -> None:
        """Record the outputs that no tool hook saw: refusals, failed validations, and results from outside."""
        codec, journal = self.codec, self.journal
        step = self._find(exchange.head) if exchange.outputs else None
        for output in exchange.outputs if step else ():
            assert step is not None
            calls = [call for call in journal.view.calls(step) if call.call_id == codec.answers(output)]
            if len(calls) > 1 and len(step.outputs) >= len(exchange.outputs):
                continue
            for call in calls:
                kept = [codec.says(codec.read_output(step, o)) for o in step.outputs if o.call.key == call.key]
                late = call.state == "aborted" and call.digest is None and not codec.failed(output)
                if call.closed_at is None or (late and codec.says(output) not in kept):
                    journal.record(call.key, codec.write(output))
                    break

    def _paired(self, exchange: CodecExchange[M]) -> list[M]:
        """The first output of each call."""
        awaited = [id for id, _ in self.codec.calls(exchange.head)]
        paired = []
        for output in exchange.outputs:
            if (id := self.codec.answers(output)) in awaited:
                awaited.remove(id)
                paired.append(output)
        return paired

    def _complete(self, exchange: CodecExchange[M], *, closing: bool, last: bool) -> None:
        """Give each call one output: the framework's own, unless it has none or the call was aborted meanwhile."""
        codec = self.codec
        calls, paired = codec.calls(exchange.head), self._paired(exchange)
        if not calls or (len(calls) == len(paired) == len(exchange.outputs) and not last):
            return
        strays = [output for output in exchange.outputs if codec.answers(output) not in dict(calls)]
        step = self._find(exchange.head)
        logged = codec.read(step).outputs if step else []
        if step is not None and last:
            aborted = {call.call_id for call in self.journal.view.calls(step) if call.state == "aborted"}
            paired = [output for output in paired if codec.answers(output) not in aborted]
        unanswered = list(calls)
        for output in paired:
            unanswered.remove(next(call for call in unanswered if call[0] == codec.answers(output)))
        for id, name in unanswered:
            if found := next((output for output in logged if codec.answers(output) == id), None):
                logged.remove(found)
                paired.append(found)
            elif closing:  # from before the log began
                chat = {"role": "tool", "tool_call_id": id, "content": abort_text("hanging", "unknown")}
                paired.append(codec.from_chat(chat, f"turnlog-{codec.id(exchange.head)}-{id}", name, True))
        exchange.outputs = paired + strays

    def _arrivals(self, after: int) -> list[Step]:
        """The late outputs, and the messages of other writers, that were stored after a version."""
        steps = [step for step in self.journal.view.steps if step.version > after]
        return [step for step in steps if not self.codec.wrote(step)]
