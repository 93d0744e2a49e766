"""Backends that share conversations over plain HTTP, and write down each request and each answer."""

import http.client
import itertools
import json
import os
import random
import threading
import time
from datetime import UTC, datetime, timedelta

LEASE = 1
STALE_AFTER = 2
THREADS = 4  # clients in one worker process
MARK = "chaos:"  # begins each text, so that the proxy knows a write

_AT_ONCE = 24  # conversations in use at a time
_CALLS_EACH = 80


class Client:
    """One backend. It sends a request again, under the same key and to either server, until it is answered."""

    def __init__(self, name, ports, journal, tally, slot):
        self.name, self.journal, self.tally, self.slot = name, journal, tally, slot
        self.random = random.Random(name)
        self.numbers = itertools.count()
        self.servers = [http.client.HTTPConnection("127.0.0.1", port, timeout=60) for port in ports]
        self.beating = None  # the conversation and turn to send heartbeats for
        self.conversation = None

    def note(self, **record):
        os.write(self.journal, json.dumps(record).encode() + b"\n")  # unbuffered, so it survives SIGKILL

    def text(self):
        return f"{MARK}{self.name}.{next(self.numbers)};"

    def request(self, method, path, body=None):
        """Return the answer's JSON, which holds a `code` if it is a refusal."""
        id, headers = f"{self.name}.{next(self.numbers)}", {"Content-Type": "application/json"}
        if method != "GET" and not path.endswith("/heartbeat"):
            headers["Idempotency-Key"] = id
        self.note(id=id, conversation=self.conversation, path=path, body=body, sent_at=time.time())
        data = None if body is None else json.dumps(body).encode()
        for tries in itertools.count(1):
            server = self.random.choice(self.servers)
            try:
                server.request(method, f"/v1/conversations/{self.conversation}{path}", data, headers)
                response = server.getresponse()
                status, answer = response.status, response.read().decode()
            except (OSError, http.client.HTTPException):
                server.close()
            else:
                if status != 503:
                    self.note(id=id, status=status, answer=answer, tries=tries)
                    return json.loads(answer)
                self.tally.unavailable[self.slot] += 1
            time.sleep(min(0.2, 0.005 * tries))

    def append(self, messages, **fields):
        return self.request("POST", "/messages", {"format": "openai-chat", "messages": messages, **fields})

    def say(self, turn_id=None):
        return self.append([{"role": "user", "content": self.text()}], turn_id=turn_id)

    def claim(self, call, turn_id):
        return "code" not in self.request("POST", f"/calls/{call['key']}/start", {"turn_id": turn_id})

    def answer(self, call, text):
        self.request("PUT", f"/calls/{call['key']}/output", {"output": text})

    def chance(self, share):
        return self.random.random() < share

    def run(self):
        while True:
            generation = sum(self.tally.calls) // (_AT_ONCE * _CALLS_EACH)
            self.conversation = f"c{generation}-{self.random.randrange(_AT_ONCE)}"
            if self.chance(0.1):
                self.exchange(None, claims=False)
            else:
                self.take_a_turn()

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
        self.exchange(began["turn_id"], claims)
        self.beating = None
        self.request("POST", f"/turns/{began['turn_id']}/end", {})

    def decide_on(self, call, turn_id):
        if self.chance(0.3):
            self.request("POST", f"/calls/{call['key']}/abort", {"reason": "denied", "turn_id": turn_id})
        elif self.claim(call, turn_id):
            self.answer(call, self.text())

    def exchange(self, turn_id, claims):
        """A user's message, a response with several calls, and their tools."""
        self.say(turn_id)
        transcript = self.request("GET", "/transcript?format=openai-chat")
        if "code" in transcript:
            return
        # Every response reuses the same ids, as some providers' do.
        ids = [
            f"call_{number}" for number in range(self.random.randint(2, 6) if claims else self.random.randint(4, 36))
        ]
        listed = [{"id": id, "type": "function", "function": {"name": "work", "arguments": "{}"}} for id in ids]
        fields = {"turn_id": turn_id, "response_id": self.text()}
        waits = {"waiting": ids[:1], "expires_at": (datetime.now(UTC) + timedelta(seconds=STALE_AFTER)).isoformat()}
        issued = self.append(
            [{"role": "assistant", "content": self.text(), "tool_calls": listed}], based_on=transcript["version"],
            **fields, **(waits if self.chance(0.1) else {}),
        )  # fmt: skip
        if "code" in issued:
            return
        self.tally.calls[self.slot] += len(ids)
        if self.chance(0.02):
            time.sleep(STALE_AFTER * 1.1)  # a slow tool, which only its lease protects
        mine = [c for c in issued["open_calls"] if (c["response_id"], c["state"]) == (fields["response_id"], "issued")]
        self.run_tools(mine, claims, fields)

    def run_tools(self, calls, claims, fields):
        singly = len(calls) if claims else 2
        for call in calls[:singly]:
            if self.claim(call, fields["turn_id"]):
                self.answer(call, text := self.text())
                if self.chance(0.05):
                    self.answer(call, text)
        outputs = [{"role": "tool", "tool_call_id": call["call_id"], "content": self.text()} for call in calls[singly:]]
        if outputs and "code" in self.append(outputs, **fields):
            for call, output in zip(calls[singly:], outputs, strict=True):  # a rival has answered one of them
                self.answer(call, output["content"])

    def meddle(self):
        """Race the turn that holds the conversation."""
        if self.chance(0.2):
            self.say()
        elif self.chance(0.2):
            self.request("POST", "/repair", {"scope": "stale"})
        elif self.chance(0.4):
            calls = self.request("GET", "/transcript?format=openai-chat").get("calls")
            if calls and (self.chance(0.5) or self.claim(calls[0], None)):
                self.answer(calls[0], self.text())

    def beat_for(self, other):
        while True:
            time.sleep(LEASE / 4)
            if beating := other.beating:
                self.conversation, turn_id = beating
                self.request("POST", f"/turns/{turn_id}/heartbeat", {})


def work(name, ports, folder, tally, first_slot):
    """Run one worker process's clients. If any of them fails, so does the process."""
    threading.excepthook = lambda failure: (threading.__excepthook__(failure), os._exit(1))
    journal = os.open(folder / f"{name}.records", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for slot in range(first_slot, first_slot + THREADS):
        client, heart = (Client(f"{name}.{slot}{part}", ports, journal, tally, slot) for part in ("", "h"))
        threading.Thread(target=client.run).start()
        threading.Thread(target=heart.beat_for, args=(client,)).start()
    threading.Event().wait()
