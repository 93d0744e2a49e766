"""Random rows of scenes, written in both protocols. The real clients must end with what a reload gives."""

import json
import random
import subprocess
from dataclasses import replace
from itertools import count

import pytest
from ag_ui import core as ag

from tests.ui.conftest import JS
from turnlog.formats.display.parts import Citation, FilePart, ReasoningPart, TextPart
from turnlog.ui.ag_ui import stream as ag_ui
from turnlog.ui.ag_ui.messages import ag_messages
from turnlog.ui.ai_sdk import stream as ai_sdk
from turnlog.ui.ai_sdk.messages import newest_messages
from turnlog.ui.ai_sdk.requests import UIMessage
from turnlog.ui.responses import event_stream
from turnlog.ui.scenes import PageCall, PageExchange, PageQuestion, PageResponse, Scene
from turnlog.ui.watching import Watcher

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


class Replay(Watcher):
    def __init__(self, scenes):
        super().__init__(None, "ann", (), "/files/")
        self.scenes = scenes

    async def look(self):
        return self.scenes[0]

    async def follow(self, id):
        for scene in self.scenes[1:]:
            yield scene, scene.find(id)


class Play:
    """One answer, as a worker, a guardrail and a second tab change it."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count()
        self.responses, self.draft, self.queued = [], [], []
        self.earlier = [PageExchange("e", self.question(), [PageResponse("r", [self.words()])])][: seed % 2]
        self.asked = self.question()
        self.changes_the_past = seed % 3 == 0

    def question(self, waits=False):
        return PageQuestion("msg", 1, [TextPart(text=f"question {next(self.numbers)}")], waits)

    def words(self):
        return self.random.choice([TextPart, TextPart, ReasoningPart])(text=f"w{next(self.numbers)} ")

    def streams(self):
        new = self.words()
        if self.draft and self.draft[-1].type == new.type:
            new = replace(new, text=self.draft.pop().text + new.text)
        self.draft.append(new)

    def retries(self):
        self.draft = []

    def stores(self):
        extras = [
            self.words(),
            TextPart(text="cited", citations=[Citation(url="https://example.com")]),
            FilePart(media_type="image/png", id="file"),
            *(PageCall(f"call{next(self.numbers)}", "pay", '{"sum":1}', "running") for _ in "abc"),
        ]
        parts, self.draft = self.draft + self.random.sample(extras, self.random.randrange(3)), []
        if self.random.random() < 0.2:
            self.random.shuffle(parts)
        self.responses.append(PageResponse(f"msg{next(self.numbers)}", parts, self.random.random() < 0.2))

    def change(self, changed):
        if self.responses:
            place = self.random.randrange(len(self.responses)) if self.changes_the_past else -1
            self.responses[place] = replace(self.responses[place], parts=[*map(changed, self.responses[place].parts)])

    def calls_move_on(self):
        def moved(part):
            if not isinstance(part, PageCall) or self.random.random() < 0.3:
                return part
            is_asked = part.is_open and not self.draft and not self.changes_the_past
            stage = self.random.choice(["done", "failed", "denied", *["approval", "running"] * is_asked])
            return replace(part, stage=stage, output=f"output {next(self.numbers)}")

        self.change(moved)

    def redacts(self):
        if self.changes_the_past:
            self.change(lambda part: replace(part, text="[redacted]") if hasattr(part, "text") else part)

    def withholds(self):
        if self.changes_the_past and self.responses:
            self.responses.pop(self.random.randrange(len(self.responses)))

    def another_tab_sends(self):
        self.queued = [*self.queued, PageExchange(f"q{next(self.numbers)}", self.question(waits=True))]

    def scene(self, status="answering"):
        stored = [*self.earlier, PageExchange("u", self.asked, [*self.responses])]
        return Scene(stored, self.queued, status=status).with_draft([*self.draft])

    def scenes(self):
        moves = [self.streams] * 4 + [self.stores, self.calls_move_on] * 3
        moves += [self.retries, self.redacts, self.withholds, self.another_tab_sends]
        for _ in range(self.random.randint(2, 9)):
            for move in self.random.choices(moves, k=self.random.randint(1, 3)):
                move()
            yield self.scene()
        self.draft = []
        yield self.scene("idle")


async def written(batches, failed):
    return b"".join([frame async for frame in event_stream(batches, failed).body_iterator]).decode()


async def case(seed):
    """The page loads at the first scene. For an odd seed, `useChat` then posts and does not resume."""
    first, *rest = Play(seed).scenes()
    watcher, first = Replay([first, *rest]), replace(first, queued=[])
    held = newest_messages(watcher, first)
    continued = UIMessage(**held[-1]) if seed % 2 and held[-1]["role"] == "assistant" else None
    had, has = ([m for one in scene.exchanges for m in ag_messages(watcher, one)] for scene in (first, rest[-1]))
    run = ag.RunAgentInput(thread_id="c", run_id="r", messages=had)
    return {
        "seed": seed,
        "mayAskToReload": Play(seed).changes_the_past,
        "aiSdk": {
            "held": held,
            "posts": continued is not None,
            "stream": await written(ai_sdk.stream_answers(watcher, ["u"], continued), ai_sdk.failed),
            "reloaded": newest_messages(watcher, replace(rest[-1], queued=[])),
        },
        "agUi": {
            "held": [message.model_dump(by_alias=True) for message in had],
            "stream": await written(ag_ui.stream_run(watcher, run, "u", has_acted=bool(seed % 2)), ag_ui.failed),
            "reloaded": [message.model_dump(by_alias=True) for message in has],
        },
    }


async def test_a_stream_leaves_each_client_with_what_a_reload_gives(node):
    cases = json.dumps([await case(seed) for seed in range(300)])
    done = subprocess.run(["node", "replay.js"], cwd=JS, input=cases, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout) == (0, "300\n"), done.stderr
