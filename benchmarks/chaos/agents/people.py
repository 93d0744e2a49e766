"""Those who send messages and decide on refunds. They speak plain HTTP to either server, and keep records."""

import json
import time
from functools import partial

from benchmarks.chaos.agents.tasks import AGENT, REFUND, Task, invent
from benchmarks.chaos.caller import Caller, Site, open_journal, run_threads

THREADS = 2  # in one process

_AT_ONCE = 32  # conversations in use at a time
_MESSAGES_EACH = 20
_BACKLOG = 3  # a sender passes over a conversation with so many in its inbox


class Sender(Caller):
    def run(self, enough):
        while not enough.value:
            generation = sum(self.site.tally.made) // (_AT_ONCE * _MESSAGES_EACH)
            self.conversation = f"c{generation}-{self.random.randrange(_AT_ONCE)}"
            info = json.loads(self.send("GET", f"/v1/conversations/{self.conversation}")["answer"])
            if info.get("inbox", 0) >= _BACKLOG:
                time.sleep(0.1)
            elif self.chance(0.06):
                self.say(Task(self.unique(), []), "steer")
            else:
                sent = self.say(invent(self.unique(), self.random), "queue")
                if self.chance(0.04):
                    time.sleep(self.random.uniform(0, 0.1))
                    self.request("DELETE", f"/inbox/{sent['id']}")

    def say(self, task, mode):
        fields = {"format": "openai-chat", "agent": AGENT, "mode": mode, "context": self.conversation}
        sent = self.request("POST", "/inbox", {"messages": [{"role": "user", "content": task.text}], **fields})
        self.site.tally.made[self.slot] += 1
        return sent


class Approver(Caller):
    """It decides through the conversation at the top, and races the other approver, who may decide the other way."""

    def run(self):
        while True:
            time.sleep(self.random.uniform(0.1, 0.4))
            for call in json.loads(self.send("GET", f"/v1/calls?state=waiting&tool={REFUND}")["answer"])["calls"]:
                if not call["approved"]:
                    self.conversation = call["conversation_id"].partition("/")[0]
                    self.request("POST", f"/calls/{call['key']}/{'approve' if self.chance(0.75) else 'deny'}", {})


def work(kind, name, ports, folder, tally, first_slot, *arguments):
    """Run one process's senders or approvers."""
    site = Site(ports, open_journal(folder / f"{name}.{first_slot}.records"), tally)
    people = [kind(f"{name}.{slot}", site, slot) for slot in range(first_slot, first_slot + THREADS)]
    run_threads([partial(person.run, *arguments) for person in people])
