"""The conversations that are read cold.

A case yields one sample after another: a conversation's id, and the messages that a read of it must give. No store is
open meanwhile, so whatever a store writes in the background has been written.
"""

from collections.abc import Callable
from itertools import chain, count, islice
from typing import NamedTuple

import turnlog
from benchmarks.cold_reads.wire import turns
from tests.support.chat import CHAT, answer, user

ID = "ticket-42"


class Backend:
    """Adds to a conversation as a backend does, which reads the transcript before each response."""

    def __init__(self, stored_as, read_as):
        self.stored_as, self.read_as = stored_as, read_as
        self.expected = []
        self._appends = zip(chain.from_iterable(turns(stored_as)), chain.from_iterable(turns(read_as)), strict=True)

    def append(self, chat):
        stored, read = next(self._appends)
        chat.append(stored, self.stored_as)
        self.expected += read

    def respond(self, chat, times=1):
        """Read, and then store a response and what follows it: its outputs, or the next question."""
        for _ in range(times):
            chat.transcript(self.read_as)
            self.append(chat)
            self.append(chat)


def in_use(halfway=None, last=None):
    """A conversation that gains a response for each sample, so that each finds its stored rendering at another age."""

    def samples(url, case, length):
        backend = Backend(case.stored_as, case.read_as)
        with turnlog.connect(url) as store:
            backend.append(chat := store.conversation(ID))
            backend.respond(chat, length // 2 * 2)
            if halfway:
                halfway(chat, backend.expected)
            backend.respond(chat, length // 2 * 2 - 1)
        while True:
            with turnlog.connect(url) as store:
                backend.respond(chat := store.conversation(ID))
                if last:
                    last(chat, backend.expected)
            yield ID, backend.expected

    return samples


def never_read(url, case, length):
    stored, expected = (
        [message for turn in islice(turns(format), length) for messages in turn for message in messages]
        for format in (case.stored_as, case.read_as)
    )
    for number in count():
        with turnlog.connect(url) as store:
            for start in range(0, len(stored), 1000):
                store.conversation(f"unread-{number}").append(stored[start : start + 1000], case.stored_as)
        yield f"unread-{number}", expected


def regenerate(chat, expected):
    version = chat.transcript(CHAT).version
    chat.append([answer("This answer was not liked.")], CHAT)
    chat.rewind(version)


def withhold_and_redact(chat, expected):
    """The conversation ends on a question."""
    expected[-1] = user("This question was withheld.")
    chat.withhold({chat.info().version: expected[-1]})
    chat.redact([expected[0]["content"]], "[redacted]")
    expected[0] = user("[redacted]")


class Case(NamedTuple):
    name: str
    text: str
    samples: Callable
    stored_as: str = CHAT
    read_as: str = CHAT
    least: float = 0.45  # a speed-up that no read reaches if it renders everything


CASES = [
    Case("chat", "OpenAI Chat, unedited", in_use()),
    Case("rewound", "After a rewind", in_use(halfway=regenerate)),
    Case("edited", "After `withhold` and `redact`", in_use(halfway=withhold_and_redact)),
    Case("responses", "OpenAI Responses", in_use(), "openai-responses", "openai-responses"),
    Case("anthropic", "Anthropic", in_use(), "anthropic", "anthropic"),
    Case("gemini", "Gemini", in_use(), "gemini", "gemini"),
    Case("bedrock", "Bedrock", in_use(), "bedrock", "bedrock"),
    Case("converted", "Stored as OpenAI Chat, read as Anthropic", in_use(), CHAT, "anthropic"),
    Case("just-rewound", "The first read after a rewind", in_use(last=regenerate)),
    Case("first-chat", "The first read ever, OpenAI Chat", never_read, least=0),
    Case("first-anthropic", "The first read ever, Anthropic", never_read, "anthropic", "anthropic", least=0),
]
