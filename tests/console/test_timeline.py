import base64
import json

import pytest

from tests.console.scenes import on_one_database
from tests.support.chat import CHAT, answer, calls, user
from turnlog.console.queries.excerpts import read_excerpt
from turnlog.console.timeline import LANES, draw_timeline
from turnlog.domain import events as ev
from turnlog.services.context import Context
from turnlog.services.operations.base import Address
from turnlog.storage.event_log import EventLog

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
        {
            "type": "reasoning",
            "id": "rs_1",
            "summary": [{"type": "summary_text", "text": "Hmm."}],
            "encrypted_content": "SIGNED",
        },
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": "c1", "name": "forecast", "arguments": json.dumps(ARGUMENTS)},
    ],
    "anthropic": [
        user(
            [
                {"type": "text", "text": "Weather?"},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
            ]
        ),
        answer(
            [
                {"type": "thinking", "thinking": "Hmm.", "signature": "SIGNED"},
                {"type": "text", "text": "Looking."},
                {"type": "tool_use", "id": "c1", "name": "forecast", "input": ARGUMENTS},
            ]
        ),
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Weather?"}, {"inlineData": {"mimeType": "image/png", "data": PIXEL}}]},
        {
            "role": "model",
            "parts": [
                {"text": "Hmm.", "thought": True},
                {"text": "Looking."},
                {"functionCall": {"name": "forecast", "args": ARGUMENTS}, "thoughtSignature": "SIGNED"},
            ],
        },
    ],
    "bedrock": [
        user([{"text": "Weather?"}, {"image": {"format": "png", "source": {"bytes": PIXEL}}}]),
        answer(
            [
                {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "SIGNED"}}},
                {"text": "Looking."},
                {"toolUse": {"toolUseId": "c1", "name": "forecast", "input": ARGUMENTS}},
            ]
        ),
    ],
}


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

    blocks = [block for row in rows_of(scene, "a") for block in row.content.clips]

    assert [block.kind for block in blocks[:5]] == ["text", "file", "reasoning", "text", "data"]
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

    monkeypatch.setattr("turnlog.console.queries.excerpts.PAGE", 2)
    pages = [lanes_of(scene, "a", until=until) for until in (4, 6, 10)]
    assert pages == [["v", "|v"], ["^|", " x"], [":v", "*|"]]


@on_one_database
def test_a_call_passes_through_a_page_on_which_it_has_no_event(scene, clock, monkeypatch):
    monkeypatch.setattr("turnlog.console.queries.excerpts.PAGE", 2)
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
    assert "id59" in text and "1 to 50 of 60" in text


def test_repairs_and_late_outputs_are_marked(scene, visitor, clock):
    chat = scene.hang("a", turn_id=scene.begin("a"))
    clock.advance(90)
    chat.repair()
    clock.advance(5)
    chat.record_output("c1", "Charged.")

    text = visitor.open(TIMELINE, id="a").text

    assert "1m 30s later 5 08:01:30 Turn ended by backend lease ran out" in text
    assert "Repaired charge c1 hanging after 1m 30s · by backend · stale scope ran: late output" in text
    assert "Late output charge c1 5s after its abort · reaches the model as a notice Charged." in text


def test_events_with_no_wording_of_their_own_are_shown(scene, visitor, db):
    chat = scene.store.conversation("a")
    chat.append([user(), answer(), user(), answer()], format=CHAT)
    chat.compact("They met.")
    chat.rewind(4)
    scene.engine.decide(
        Context(scene.backend.caller, "a"),
        lambda conversation: conversation.emit(
            ev.ModelRequestFinished, provider="acme", model="m1", outcome="error", error="x" * 999
        ),
    )
    db.sql("UPDATE turnlog_events SET topic = 'MoodNoted.3' WHERE version = 2")

    text = visitor.open(TIMELINE, id="a").text

    assert "Mood noted" in text and "They met." in text and "Rewound to event 4" in text
    assert f"Model request finished provider acme model m1 outcome error error {'x' * 200}…" in text


def test_odd_and_huge_text_leaves_the_page_small_and_is_a_link_away(scene, visitor, monkeypatch):
    monkeypatch.setattr("turnlog.console.queries.excerpts._LARGE_BYTES_A_PAGE", 4_000_000)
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
    assert first.links["Jump to the end"] == f"{TIMELINE}?id=a#v10000" and last.links["Jump to the end"] == "#v10000"


@on_one_database
def test_long_reasoning_and_a_web_search_never_crowd_out_the_answer(scene, visitor):
    searches = [
        block
        for number in range(50)
        for block in (
            {"type": "server_tool_use", "id": f"s{number}", "name": "web_search", "input": {"query": "x" * 200}},
            {"type": "web_search_tool_result", "tool_use_id": f"s{number}", "content": []},
        )
    ]
    thinking = {"type": "thinking", "thinking": "Hmm. " * 2000, "signature": "SIGNED"}
    cited = [{"type": "web_search_result_location", "url": "https://example.invalid/oslo", "title": "Oslo today"}]
    blocks = [thinking, *searches, {"type": "text", "text": "It snows.", "citations": cited}]
    scene.store.conversation("a").append([user(), answer(blocks)], format="anthropic")

    page = visitor.open(TIMELINE, id="a")

    assert "It snows. 1 source Oslo today" in page.text and "Call web_search" in page.text
    assert "Not shown in full" in page.text and "SIGNED" not in page.html and len(page.html) < 30_000


@on_one_database
@pytest.mark.parametrize(
    ("format", "message", "shown"),
    [
        (CHAT, answer() | {"reasoning": "Pondering."}, "Reasoning Pondering."),
        (CHAT, answer() | {"reasoning_details": [{"type": "reasoning.text", "text": "Weighing."}]}, "Weighing."),
        (
            CHAT,
            answer() | {"images": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}]},
            "image/png",
        ),
        (CHAT, answer(None) | {"function_call": {"name": "old_style", "arguments": '{"a": 1}'}}, '{"a": 1}'),
        (CHAT, user([{"type": "file", "file": {"filename": "invoice.pdf", "file_id": "file-1"}}]), "invoice.pdf"),
        (
            "openai-responses",
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"},
            "Encrypted reasoning",
        ),
        (
            "openai-responses",
            {
                "type": "mcp_call",
                "id": "m1",
                "server_label": "wiki",
                "name": "ask",
                "arguments": "{}",
                "output": "Found.",
            },
            "Found.",
        ),
        (
            "openai-responses",
            {"type": "file_search_call", "id": "f1", "status": "completed", "queries": ["returns"]},
            "returns",
        ),
        ("bedrock", user([{"guardContent": {"text": {"text": "Guarded."}}}]), "User Guarded."),
        (
            "bedrock",
            answer([{"citationsContent": {"content": [{"text": "Cited."}], "citations": [{"title": "Terms"}]}}]),
            "Cited. 1 source Terms",
        ),
        ("gemini", {"role": "model", "parts": [{"text": "Said.", "thoughtSignature": "SIGNED"}]}, "Model Said."),
    ],
)
def test_each_kind_of_part_is_shown(scene, visitor, format, message, shown):
    scene.store.conversation("a").append([message], format=format)

    page = visitor.open(TIMELINE, id="a")

    assert shown in page.text and "SIGNED" not in page.html and PIXEL not in page.html


def test_no_page_loads_an_attachment(scene, visitor, monkeypatch):
    photo = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(300_000)).decode()
    picture = {"type": "image_url", "image_url": {"url": photo}}
    chat = scene.store.conversation("a")
    long_text = {"type": "text", "text": "word " * 20_000}
    chat.append([user([long_text, picture]), calls("c1", "c2") | {"images": [picture]}], format=CHAT)
    chat.abort("c1", "hanging")
    loaded = []
    monkeypatch.setattr(EventLog, "files", lambda *arguments: loaded.append(arguments) or {})

    assert visitor.open(TIMELINE, id="a").text.count("image/png · 300,008 bytes") == 2
    for page in ("event?id=a&version=1", "unsettled", "abort?id=a&call=c2", "calls", "conversations?q=word"):
        assert visitor.open(f"/console/{page}").status == 200
    assert loaded == []


@on_one_database
def test_a_rewind_can_be_followed_and_what_it_left_does_not_look_live(scene, visitor):
    chat = scene.store.conversation("a")
    chat.append([user(), answer(), user("Again."), calls("c1")], format=CHAT)
    chat.rewind(2)
    chat.record_output("c1", "Charged.")
    chat.append([user("Instead.")], format=CHAT)

    page = visitor.open(TIMELINE, id="a")

    assert [row.logged.version for row in rows_of(scene, "a") if row.is_rewound] == [3, 4, 5, 6, 8]
    assert page.links["event 2"] == "#v2" and "3 08:00:00 User rewound Again." in page.text
    assert "its call was rewound" in page.text and "reaches the model" not in page.text
    assert "Charged." in json.dumps(chat.transcript(CHAT).messages)

    chat.rewind(5)
    assert [row.logged.version for row in rows_of(scene, "a") if row.is_rewound] == [9, 10]
    assert "Charged." in json.dumps(chat.transcript(CHAT).messages)


@on_one_database
def test_arguments_are_shown_at_the_top_of_a_page_and_long_ones_open_whole(scene, visitor, monkeypatch):
    monkeypatch.setattr("turnlog.console.queries.excerpts.PAGE", 1)
    arguments = json.dumps({"sql": "select " * 1000 + "the end"})
    scene.hang("a", arguments=arguments)

    page = visitor.open(TIMELINE, id="a")
    whole = visitor.http.get(page.links["Open all of the arguments"]).json()

    assert (
        "Events 3 to 3" in page.text and "select select" in page.text and "the end" not in page.text.split("select")[-1]
    )
    assert whole["data"]["message"]["tool_calls"][0]["function"]["arguments"] == arguments


@on_one_database
def test_each_output_of_parallel_calls_leads_to_its_call(scene, visitor):
    chat = scene.hang("a", "first", "second")
    chat.record_output("second", "Two.")
    chat.record_output("first", "One.")

    page = visitor.open(TIMELINE, id="a")

    assert "Output charge second after 0ms Two." in page.text and "Output charge first after 0ms One." in page.text
    assert (page.links["first"], page.links["second"]) == ("#v3", "#v4")


@on_one_database
def test_a_stop_a_withheld_message_and_new_details_are_shown(scene, visitor):
    chat = scene.store.conversation("a")
    with chat.turn() as turn:
        turn.append([user(), calls("c1")], format=CHAT)
        chat.cancel()
    chat.withhold({2: user("Hidden.")})
    chat.update(owner="ana", title="A refund")

    text = visitor.open(TIMELINE, id="a").text

    assert "Stop asked for by backend" in text and "charge c1 stopped" in text
    assert "User withheld Hello." in text and "Replaced withheld event 2" in text
    assert "A refund owned by ana" in text
