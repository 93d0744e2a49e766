import json

import pytest

from tests.console.scenes import on_one_database
from tests.support.chat import CHAT, answer, calls, user
from turnlog.api.console.queries.excerpts import read_excerpt
from turnlog.api.console.timeline import LANES, draw_timeline
from turnlog.domain import events as ev
from turnlog.services.context import Context
from turnlog.services.operations.base import Address

TIMELINE = "/console/conversation"
PIXEL = "iVBORw0KGgo="
ARGUMENTS = {"city": "Oslo"}
# A question with a picture, and a response that reasons, speaks and calls a tool.
EXCHANGES = {
    "openai-chat": [
        user([{"type": "text", "text": "Weather?"}, {"type": "image_url", "image_url": {"url": f"data:,{PIXEL}"}}]),
        calls("c1", name="forecast", arguments=json.dumps(ARGUMENTS))
        | {"content": "Looking.", "reasoning_content": "Hmm."},
    ],
    "openai-responses": [
        user([{"type": "input_text", "text": "Weather?"}, {"type": "input_image", "image_url": f"data:,{PIXEL}"}]),
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hmm."}],
         "encrypted_content": "SIGNED"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": "c1", "name": "forecast", "arguments": json.dumps(ARGUMENTS)},
    ],
    "anthropic": [
        user([{"type": "text", "text": "Weather?"},
              {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}]),
        answer([{"type": "thinking", "thinking": "Hmm.", "signature": "SIGNED"}, {"type": "text", "text": "Looking."},
                {"type": "tool_use", "id": "c1", "name": "forecast", "input": ARGUMENTS}]),
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Weather?"}, {"inlineData": {"mimeType": "image/png", "data": PIXEL}}]},
        {"role": "model", "parts": [
            {"text": "Hmm.", "thought": True}, {"text": "Looking."},
            {"functionCall": {"name": "forecast", "args": ARGUMENTS}, "thoughtSignature": "SIGNED"}]},
    ],
    "bedrock": [
        user([{"text": "Weather?"}, {"image": {"format": "png", "source": {"bytes": PIXEL}}}]),
        answer([{"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "SIGNED"}}}, {"text": "Looking."},
                {"toolUse": {"toolUseId": "c1", "name": "forecast", "input": ARGUMENTS}}]),
    ],
}  # fmt: skip


def rows_of(scene, id, **query):
    return draw_timeline(read_excerpt(scene.backend, Address(id), **query)).rows


def lanes_of(scene, id, **query):
    """Draw each row's lanes: `v` begins, `|` goes on, `^` ends, and `x`, `:` and `*` lead to a late output."""
    marks = {("", "solid"): "v", ("solid", "solid"): "|", ("solid", ""): "^", ("solid", "ghost"): "x"}
    marks |= {("ghost", "ghost"): ":", ("ghost", ""): "*"}
    drawn = [{s.lane: marks[s.above, s.below] for s in row.strokes} for row in rows_of(scene, id, **query)]
    return ["".join(row.get(lane, " ") for lane in range(LANES)).rstrip() for row in drawn]


@on_one_database
@pytest.mark.parametrize("format", EXCHANGES)
def test_every_format_reads_as_text(scene, format):
    chat = scene.store.conversation("a")
    (call,) = chat.append(EXCHANGES[format], format=format).open_calls
    chat.record_output(call.key, "Snow.")

    blocks = [block for row in rows_of(scene, "a") for block in row.content.blocks]

    assert [block.kind for block in blocks[:5]] == ["text", "attachment", "reasoning", "text", "data"]
    assert [blocks[index].text for index in (0, 2, 3)] == ["Weather?", "Hmm.", "Looking."]
    assert json.loads(blocks[4].text) == ARGUMENTS
    assert len(blocks) == 6 and "Snow." in blocks[5].text


def test_each_call_has_a_lane_from_its_start_to_its_last_word_on_any_page(scene, monkeypatch):
    chat = scene.hang("a", "c1", "c2")
    chat.record_output("c1", "ok")
    chat.abort("c2", "cancelled")
    scene.hang("a", "c3")
    chat.record_output("c2", "late")
    whole = ["", "", "v", "|v", "^|", " x", " :", " :", "v:", "|*"]
    assert lanes_of(scene, "a") == whole

    monkeypatch.setattr("turnlog.api.console.queries.excerpts.PAGE", 2)
    pages = [lanes_of(scene, "a", until=until) for until in (4, 6, 10)]
    assert pages == [["v", "|v"], ["^|", " x"], [":v", "*|"]]


@on_one_database
def test_a_call_passes_through_a_page_on_which_it_has_no_event(scene, clock, monkeypatch):
    monkeypatch.setattr("turnlog.api.console.queries.excerpts.PAGE", 2)
    chat = scene.hang("a")
    chat.append([user(), user(), user()], format=CHAT)
    clock.advance(1)
    chat.record_output("c1", "ok")

    assert lanes_of(scene, "a", until=5) == ["|", "|"]


@on_one_database
def test_calls_beyond_the_lanes_keep_their_rows(scene, visitor):
    scene.hang("a", *[f"id{number}" for number in range(60)])

    text = visitor.open(TIMELINE, id="a").text

    assert lanes_of(scene, "a")[-1] == "|" * LANES
    assert "id59" in text and "The oldest 50 of 60" in text


def test_repairs_and_late_outputs_are_marked(scene, visitor, clock):
    chat = scene.hang("a", turn_id=scene.begin("a"))
    clock.advance(90)
    chat.repair()
    clock.advance(5)
    chat.record_output("c1", "Charged.")

    text = visitor.open(TIMELINE, id="a").text

    assert "1m 30s later 08:01:30 Turn ended by backend lease ran out" in text
    assert "Repaired charge hanging after 1m 30s · by backend · stale scope · may have run" in text
    assert "Late output charge 5s after its abort · reaches the model as a notice Charged." in text


def test_events_with_no_wording_of_their_own_are_shown(scene, visitor, db):
    chat = scene.store.conversation("a")
    chat.append([user(), answer(), user(), answer()], format=CHAT)
    chat.compact("They met.")
    chat.rewind(4)
    scene.engine.decide(
        Context(scene.backend.caller, "a"),
        lambda d: d.emit(ev.ModelRequestFinished, provider="acme", model="m1", outcome="error", error="x" * 999),
    )
    db.sql("UPDATE turnlog_events SET topic = 'MoodNoted.3' WHERE version = 2")

    text = visitor.open(TIMELINE, id="a").text

    assert "Mood noted" in text and "They met." in text and "Rewound to event 4" in text
    assert f"Model request finished provider acme model m1 outcome error error {'x' * 200}…" in text


def test_odd_and_huge_text_leaves_the_page_small_and_is_a_link_away(scene, visitor, monkeypatch):
    monkeypatch.setattr("turnlog.api.console.queries.excerpts._LARGE_BYTES_A_PAGE", 4_000_000)
    chat = scene.hang("a", "c1", "c2")
    chat.record_output("c1", "older " * 500_000)
    chat.record_output("c2", "newer " * 500_000 + "\ud83d")
    chat.append([user("cut \ud83d here \x00")], format=CHAT)

    page = visitor.open(TIMELINE, id="a")

    assert len(page.html) < 30_000 and "cut \ufffd here" in page.text
    assert "newer newer" in page.text and "older" not in page.text and page.text.count("Not shown in full") == 2
    whole = visitor.http.get(page.links["Open all 3.0 MB"])
    assert whole.headers["content-type"].startswith("text/plain")
    assert whole.json()["data"]["message"]["content"] == "newer " * 500_000 + "\ufffd"


@on_one_database
def test_a_long_conversation_opens_at_its_end_and_pages(scene, visitor):
    chat = scene.store.conversation("a")
    for start in range(1, 10_001, 1000):
        chat.append([user(f"<{number}>") for number in range(start, start + 1000)], format=CHAT)

    last = visitor.open(TIMELINE, id="a")
    earlier, first = visitor.open(last.links["Earlier"]), visitor.open(last.links["First"])

    assert "<9801>" in last.text and "<10000>" in last.text and "<9800>" not in last.text
    assert "Events 9,601 to 9,800" in earlier.text
    assert "<1>" in first.text and "Events 201 to 400" in visitor.open(first.links["Later"]).text
    assert "<5000>" in visitor.open(TIMELINE, id="a", around=5000).text
