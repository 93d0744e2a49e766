"""Backends that share conversations: turns, parallel tools, jobs, windows, compactions, settlements and stops."""

import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

from benchmarks.chaos.caller import Caller, Site, open_journal, run_threads

LEASE = 1  # of turns and of jobs
STALE_AFTER = 8  # a reaper waits no longer for servers, so this must outlast an outage of them
THREADS = 4  # clients in one worker process

_LONG_LEASE = 2.5  # still shorter than an outage, and a slow machine can keep it
_AT_ONCE = 24  # conversations in use at a time
_CALLS_EACH = 240
_EXPIRY = 2  # seconds for which a call waits, or a job can be delivered again
_HANDS = 8  # threads that answer a wide response's calls at once
_TRANSCRIPT = "/transcript?format=openai-chat"


class Backend(Caller):
    """The requests that every kind of client makes."""

    def append(self, messages, **fields):
        return self.request("POST", "/messages", {"format": "openai-chat", "messages": messages, **fields})

    def say(self, turn_id=None):
        return self.append([{"role": "user", "content": self.text()}], turn_id=turn_id)

    def claim(self, call, turn_id):
        return "code" not in self.request("POST", f"/calls/{call['key']}/start", {"turn_id": turn_id})

    def claim_job(self, call):
        return self.request("POST", f"/calls/{call['key']}/start", {"lease_seconds": LEASE, "resumable_for": _EXPIRY})

    def answer(self, call, text=None):
        self.request("PUT", f"/calls/{call['key']}/output", {"output": text or self.text()})

    def settle(self, call, *, ran):
        body = {"ran": True, "output": self.text()} if ran else {"ran": False}
        for _ in range(2 if self.chance(0.2) else 1):
            self.request("POST", f"/calls/{call['key']}/settle", body)

    def beside(self, work, *arguments):
        """Start `work` on a thread, with a backend of its own in the same conversation."""
        helper = Backend(self.unique(), self.site, self.slot, self.conversation)

        def run():
            with closing(helper):
                work(helper, *arguments)

        thread = threading.Thread(target=run)
        thread.start()
        return thread

    def answer_each(self, calls):
        for call in calls:
            self.answer(call)

    def run_job(self, call, claim):
        """Work on a claimed job. Some deliveries fail, and the queue then delivers the job again."""
        while "code" not in claim:
            holder = {"claim_id": claim["claim_id"]}
            for _ in range(self.random.randrange(6)):
                time.sleep(LEASE / 4)
                self.request("POST", f"/calls/{call['key']}/heartbeat", holder)
            if self.chance(0.5):
                self.answer(call)
                return
            if self.chance(0.3):
                self.request("POST", f"/calls/{call['key']}/leave", holder)
            if self.chance(0.2):
                return  # the queue has lost it
            while (claim := self.claim_job(call)).get("code") == "already_started":
                time.sleep(LEASE / 2)

    def hold_turns(self, lease):
        """Keep a lease in a conversation of one's own, so that every outage meets a live holder."""
        while True:
            self.conversation = f"held-{self.unique()}"
            turn_id = self.request("POST", "/turns", {"lease_seconds": lease})["turn_id"]
            while "code" not in self.request("POST", f"/turns/{turn_id}/heartbeat", {}):
                time.sleep(LEASE / 4)


class Client(Backend):
    """A backend that takes turns in the shared conversations, and meddles where another holds the turn."""

    beating = None  # the conversation and turn to send heartbeats for
    stopped = None  # the last turn that a heartbeat has found cancelled

    def run(self):
        while True:
            generation = sum(self.site.tally.made) // (_AT_ONCE * _CALLS_EACH)
            self.conversation = f"c{generation}-{self.random.randrange(_AT_ONCE)}"
            if self.chance(0.1):
                self.exchange(None, claims=False)
            else:
                self.take_a_turn()

    def beat(self):
        heart = Caller(f"{self.name}h", self.site, self.slot)
        while True:
            time.sleep(LEASE / 4)
            if beating := self.beating:
                heart.conversation, turn_id = beating
                if heart.request("POST", f"/turns/{turn_id}/heartbeat", {}).get("cancelled"):
                    self.stopped = turn_id

    def take_a_turn(self):
        claims, on_busy = self.chance(0.2), "interrupt" if self.chance(0.1) else "reject"
        began = self.request("POST", "/turns", {"lease_seconds": LEASE, "claims": claims, "on_busy": on_busy})
        if "code" in began:
            self.meddle()
            return
        self.beating = (self.conversation, began["turn_id"])
        for call in began["open_calls"]:
            if call["state"] == "waiting":
                self.decide_on(call, began["turn_id"])
        if self.chance(0.15):
            self.dispute()
        self.exchange(began["turn_id"], claims)
        self.beating = None
        self.request("POST", f"/turns/{began['turn_id']}/end", {})

    def decide_on(self, call, turn_id):
        if self.chance(0.3):
            self.request("POST", f"/calls/{call['key']}/abort", {"reason": "denied", "turn_id": turn_id})
        elif self.claim(call, turn_id):
            self.answer(call)

    def dispute(self):
        """Settle a call that is in doubt, while a rival settles it the other way."""
        listed = self.request("GET", f"/v1/calls?unsettled=true&limit=5&conversation_id={self.conversation}")
        if unsettled := listed.get("calls"):
            call, ran = self.random.choice(unsettled), self.chance(0.5)
            rival = self.beside(lambda other: other.settle(call, ran=not ran))
            self.settle(call, ran=ran)
            rival.join()

    def read(self):
        """Read the whole transcript, or a window."""
        windows = (f"&last_turns={self.random.randint(1, 2)}", f"&max_tokens={self.random.randint(1, 2000)}")
        return self.request("GET", _TRANSCRIPT + (self.random.choice(windows) if self.chance(0.4) else ""))

    def exchange(self, turn_id, claims):
        """A user's message, a response with several calls, and their tools."""
        self.say(turn_id)
        if "code" in (transcript := self.read()):
            return
        read = {"turn_id": turn_id, "based_on": transcript["version"]}
        if turn_id is not None and self.stopped == turn_id:
            self.append([{"role": "assistant", "content": self.text()}], partial=True, **read)
        elif self.chance(0.06):
            summary = {"summary": self.text(), "keep_last_turns": self.random.randrange(3)}
            self.request("POST", "/compact", summary | read)
            self.read()
        else:
            self.respond(read, claims)

    def respond(self, read, claims):
        is_wide = not claims and self.chance(0.08)
        count = self.random.randint(*((2, 6) if claims else (100, 300) if is_wide else (4, 60)))
        ids = [f"call_{number}" for number in range(count)]  # every response reuses them, as some providers' do
        listed = [{"id": id, "type": "function", "function": {"name": "work", "arguments": "{}"}} for id in ids]
        fields = {"turn_id": read["turn_id"], "response_id": self.text()}
        marks = {}
        if self.chance(0.2):
            expires_at = datetime.now(UTC) + timedelta(seconds=_EXPIRY)
            marks = {self.random.choice(("waiting", "detached")): ids[:1], "expires_at": expires_at.isoformat()}
        response = {"role": "assistant", "content": self.text(), "tool_calls": listed}
        if "code" in (issued := self.append([response], **read | fields | marks)):
            return
        self.site.tally.made[self.slot] += count
        mine = [c for c in issued["open_calls"] if (c["response_id"], c["state"]) == (fields["response_id"], "issued")]
        for call in issued["detached"] or ([mine.pop()] if mine and self.chance(0.04) else []):
            self.beside(Backend.run_job, call, self.claim_job(call))
        if self.chance(0.01):
            time.sleep(STALE_AFTER * 1.1)  # a slow tool, which only its lease protects
        if is_wide:
            at_once, mine = mine[: 4 * _HANDS], mine[4 * _HANDS :]
            for hand in [self.beside(Backend.answer_each, at_once[number::_HANDS]) for number in range(_HANDS)]:
                hand.join()
        self.run_tools(mine, claims, fields)

    def run_tools(self, calls, claims, fields):
        singly = len(calls) if claims else 1
        for call in calls[:singly]:
            if self.claim(call, fields["turn_id"]):
                self.answer(call, text := self.text())
                if self.chance(0.05):
                    self.answer(call, text)
        outputs = [{"role": "tool", "tool_call_id": call["call_id"], "content": self.text()} for call in calls[singly:]]
        self.deliver(outputs, fields)

    def deliver(self, outputs, fields):
        """Send outputs together. If a rival has answered one of the calls, that refuses them all, so send each half."""
        if outputs and "code" in self.append(outputs, **fields) and (half := len(outputs) // 2):
            self.deliver(outputs[:half], fields)
            self.deliver(outputs[half:], fields)

    def meddle(self):
        """Race the turn that holds the conversation."""
        if self.chance(0.2):
            self.say()
        elif self.chance(0.2):
            self.request("POST", "/repair", {"scope": "stale"})
        elif self.chance(0.1):
            self.request("POST", "/cancel", {})
        elif self.chance(0.1):
            self.dispute()
        elif self.chance(0.4) and (calls := self.read().get("calls")):
            if self.chance(0.3):
                self.beside(Backend.run_job, calls[-1], self.claim_job(calls[-1]))
            elif self.chance(0.5) or self.claim(calls[0], None):
                self.answer(calls[0])


def work(name, ports, folder, tally, first_slot):
    """Run one worker process's clients."""
    site = Site(ports, open_journal(folder / f"{name}.records"), tally)
    clients = [Client(f"{name}.{slot}", site, slot) for slot in range(first_slot, first_slot + THREADS)]
    holders = [
        partial(Backend(f"{name}.holder{lease}", site, first_slot).hold_turns, lease) for lease in (LEASE, _LONG_LEASE)
    ]
    run_threads([*(target for client in clients for target in (client.run, client.beat)), *holders])
