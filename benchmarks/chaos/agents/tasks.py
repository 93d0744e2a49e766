"""What a sender asks for. A task's text names each call that it needs, so the model has nothing to make up."""

import json
from typing import NamedTuple

from benchmarks.chaos.caller import MARK

AGENT = "support"
MAX_TRIES = 5
DEPTH = 2  # of sub-agents

# The tools. A charge is never retried, a transfer is idempotent, a refund needs approval, a delegate is a sub-agent.
CHARGE, TRANSFER, REFUND, DELEGATE = "charge", "transfer", "refund", "delegate"
_ANSWER = "Done: "


class Task(NamedTuple):
    id: str
    rounds: list  # each holds the calls of one response, as a tool's name, a reference and the arguments
    is_refused: bool = False  # the provider refuses it for good, so it must be given up

    @property
    def text(self):
        return MARK + json.dumps(self)


def read_task(message):
    is_task = message["role"] == "user" and str(message["content"]).startswith(MARK)
    return Task(*json.loads(message["content"].removeprefix(MARK))) if is_task else None


def answer_to(ids):
    return _ANSWER + " ".join(ids)


def answered_by(message):
    """The ids of the tasks that a message answers."""
    text = str(message.get("content"))
    return text.removeprefix(_ANSWER).split() if text.startswith(_ANSWER) else []


def origin_of(reference):
    """The id of the sent message that a call or a sub-agent's task belongs to."""
    return reference.partition("-")[0]


def invent(id, random, depth=0):
    """Two in five of the sent messages need a tool, and each sub-agent's task does."""
    if not depth and random.random() < 0.6:
        return Task(id, [], is_refused=random.random() < 0.01)
    widths = random.choices(([1], [2], [1, 1]), (4, 1, 1))[0]
    return Task(id, [[_call(f"{id}-{r}{n}", random, depth) for n in range(width)] for r, width in enumerate(widths)])


def _call(reference, random, depth):
    (name,) = random.choices((CHARGE, TRANSFER, REFUND, DELEGATE), (3, 3, 1.5, 3 * (depth < DEPTH)))
    arguments = {"task": invent(reference, random, depth + 1).text} if name == DELEGATE else {"reference": reference}
    return name, reference, arguments
