"""Repairing a list from a provider's refusal. Each refusal is worded as that provider words it."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnlog
from tests.formats import wire
from tests.formats.rules import assert_valid
from tests.formats.strategies import EFFORT, histories
from tests.formats.wire import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    GEMINI,
    RESPONSES,
    Call,
    answer,
    dumped,
    image_block,
    png,
    say,
    show,
)
from turnlog.formats import get_format
from turnlog.formats.rejections import repair_rejected
from turnlog.formats.rejections.refusals import Refusal, read_refusal

A = Call("call_a")
OLD, NEW = png(11, 11), png(3000, 12, 90)
AUDIO = {"type": "input_audio", "input_audio": {"data": "U09VTkQ=", "format": "mp3"}}
VIDEO = {"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://films/gone.mp4"}}}}


def two_images(format):
    return show(format, image_block(format, OLD)) + answer(format) + show(format, image_block(format, NEW))


def called(format, call=A, output="Clear.", **options):
    return say(format) + wire.respond(format, call, **options) + wire.results(format, (call, output))


def links(*names):
    return [
        m
        for n in names
        for m in answer(GEMINI)
        + show(GEMINI, {"fileData": {"mimeType": "image/png", "fileUri": f"https://example.com/{n}"}})
    ][1:]


def files(*names):
    return show(RESPONSES, *[{"type": "input_file", "file_url": f"https://example.com/{name}"} for name in names])


def changed(history, path, **fields):
    holder = history
    for key in path:
        holder = holder[key]
    holder |= fields
    return history


THOUGHTS = {f: wire.turn(f, 1) + wire.turn(f, 2) + wire.turn(f, 3) + say(f) for f in wire.FORMATS}
MARK = {"cache_control": {"type": "ephemeral"}}
# The format, the history, the refusal, what must go (or with a "+", come), and what must stay.
CASES = {
    "a named image": (ANTHROPIC, two_images(ANTHROPIC), "messages.0.content.1.image.source.base64: bad data", OLD, NEW),
    "an image too large": (CHAT, two_images(CHAT), "The image exceeds 5 MB maximum", NEW, OLD),
    "many large images": (
        ANTHROPIC,
        two_images(ANTHROPIC),
        "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels",
        NEW,
        OLD,
    ),
    "too many images": (CHAT, two_images(CHAT), "At most 1 image(s) may be provided in one request.", OLD, NEW),
    "an unnamed image": (BEDROCK, two_images(BEDROCK), "Could not process image", NEW, OLD),
    "a model without eyes": (
        CHAT,
        two_images(CHAT),
        "messages[0]: unknown variant `image_url`, expected `text`",
        "base64",
        "Look.",
    ),
    "only strings": (CHAT, two_images(CHAT), "messages[0].content must be a string", '"type"', "Look."),
    "a wrong label": (
        CHAT,
        show(CHAT, image_block(CHAT, kind="jpeg")),
        "Image does not match the provided media type image/jpeg",
        "jpeg",
        wire.PIXEL,
    ),
    "audio": (
        CHAT,
        show(CHAT, image_block(CHAT), AUDIO),
        "Invalid 'messages[0]'. Content blocks are expected to be either text or image_url type.",
        "U09VTkQ=",
        wire.PIXEL,
    ),
    "video": (
        BEDROCK,
        show(BEDROCK, image_block(BEDROCK), VIDEO),
        "This model doesn't support the video content block that you provided.",
        "gone",
        wire.PIXEL,
    ),
    "a file in S3": (
        BEDROCK,
        show(BEDROCK, image_block(BEDROCK), VIDEO),
        "This model doesn't support the s3Uri field.",
        "gone",
        wire.PIXEL,
    ),
    "a file in a named output": (
        BEDROCK,
        changed(called(BEDROCK), (2, "content", 0, "toolResult"), content=[{"text": "Clear."}, VIDEO]),
        "#/messages/2/content/0: extraneous key [toolResult] is not permitted",
        "gone",
        "Clear.",
    ),
    "no PDF": (
        RESPONSES,
        files("a.pdf", "b.mp3"),
        "The file type you uploaded is not supported. Please try again with a pdf",
        "b.mp3",
        "a.pdf",
    ),
    "a dead link": (GEMINI, links("old", "new"), "Cannot fetch content from the provided URL.", "/new", "/old"),
    "a named dead link": (
        GEMINI,
        links("old", "new"),
        "Error while downloading https://example.com/old.",
        "/old",
        "/new",
    ),
    "a dead link that begins as another does": (
        GEMINI,
        links("1", "12"),
        "Error while downloading https://example.com/12.",
        "/12",
        '/1"',
    ),
    "a dead link, quoted without its query": (
        GEMINI,
        links("old?key=1", "new"),
        "Error while downloading https://example.com/old.",
        "/old",
        "/new",
    ),
    "a limit before the count": (CHAT, two_images(CHAT), "Too many images: the limit is 1, got 2", OLD, NEW),
    "a limit after the count": (CHAT, two_images(CHAT), "Too much media: 0 document pages + 2 images > 1", OLD, NEW),
    "an image's detail": (
        CHAT,
        changed(show(CHAT, image_block(CHAT)), (0, "content", 1, "image_url"), detail="original"),
        "messages[0].content[1].image_url.detail: Input should be 'auto', 'low' or 'high'",
        "original",
        wire.PIXEL,
    ),
    "an expired file": (
        RESPONSES,
        show(RESPONSES, *[{"type": "input_file", "file_id": f"file-{n}"} for n in (1111, 2222)]),
        "Files [file-2222] were not found",
        "2222",
        "1111",
    ),
    "another organisation's reasoning": (
        RESPONSES,
        THOUGHTS[RESPONSES],
        "The encrypted content for item rs_thought2 could not be verified.",
        "thought3",
        "thought1",
    ),
    "stranded reasoning": (
        RESPONSES,
        THOUGHTS[RESPONSES],
        "Item 'rs_thought2' of type 'reasoning' was provided without its required following item.",
        "thought2",
        "thought3",
    ),
    "unstored reasoning": (
        RESPONSES,
        changed(changed(called(RESPONSES, thought="t"), (1,), encrypted_content=None), (2,), id="fc_1"),
        "Item with id 'rs_t' not found.",
        "fc_1",
        "call_a",
    ),
    "a void signature": (
        ANTHROPIC,
        THOUGHTS[ANTHROPIC],
        "messages.5.content.0: Invalid `signature` in `thinking` block",
        "thought3",
        "thought1",
    ),
    "a corrupted signature": (GEMINI, called(GEMINI), "Corrupted thought signature.", wire.SIGNATURE, "call_a"),
    "a missing signature": (
        GEMINI,
        changed(called(GEMINI), (1, "parts", 0), thoughtSignature=None),
        "Function call is missing a thought_signature",
        "+skip_thought",
        "call_a",
    ),
    "missing reasoning": (
        CHAT,
        called(CHAT),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "+reasoning_content",
        "call_a",
    ),
    "an extra field": (
        ANTHROPIC,
        changed(called(ANTHROPIC), (1, "content", 0), odd=1),
        "messages.1.content.0.tool_use.odd: Extra inputs are not permitted",
        "odd",
        "shelf",
    ),
    "an unsupported property": (
        CHAT,
        changed(called(CHAT), (1,), odd=1),
        "for 'role:assistant' the following must be satisfied[('messages.1' : property 'odd' is unsupported)]",
        "odd",
        "shelf",
    ),
    "an unknown name": (
        GEMINI,
        called(GEMINI),
        "Invalid JSON payload received. Unknown name \"thoughtSignature\" at 'contents[1].parts[0]'",
        wire.SIGNATURE,
        "shelf",
    ),
    "a tool's name": (
        CHAT,
        called(CHAT, Call("a", "dock.look")),
        "Invalid 'messages[1].tool_calls[0].function.name': string does not match pattern.",
        "dock.look",
        "dock_look",
    ),
    "a call's id": (
        CHAT,
        called(CHAT, Call("x" * 50)),
        "Invalid 'messages[1].tool_calls[0].id': string too long. Expected a string with maximum length 40",
        "x" * 50,
        "Clear.",
    ),
    "arguments": (
        RESPONSES,
        called(RESPONSES),
        "Invalid 'input[1].arguments': string too long. Expected a string with maximum length 1048576",
        "shelf",
        "Clear.",
    ),
    "a long output": (
        RESPONSES,
        called(RESPONSES, output="a" * 400 + "END"),
        "Invalid 'input[2].output': string too long. Expected a string with maximum length 256",
        "END",
        "a" * 200,
    ),
    "a role": (
        CHAT,
        say(CHAT, "Be brief.", "system") + say(CHAT),
        "Unsupported value: 'messages[0].role' does not support 'system' with this model.",
        '"system"',
        "Be brief.",
    ),
    "a cache mark": (
        ANTHROPIC,
        show(ANTHROPIC, {"type": "text", "text": "a"} | MARK, {"type": "text", "text": "b"} | MARK),
        "A maximum of 4 blocks with cache_control may be provided. Found 5.",
        '"a", "cache',
        '"b", "cache',
    ),
    "an empty text": (
        GEMINI,
        show(GEMINI, {"text": ""}),
        "Unable to submit request because it must have a text parameter.",
        '""',
        "Look.",
    ),
    "text between a call and its output": (
        RESPONSES,
        [*called(RESPONSES)[:2], *answer(RESPONSES, "Hm."), *called(RESPONSES)[2:]],
        "No tool output found for tool call call_a.",
        "Hm.",
        "Clear.",
    ),
}
NOT_THE_HISTORY = [
    {"error": {"message": "prompt is too long: 300000 tokens > 200000 maximum"}},
    {"error": {"message": "Unknown parameter: 'reasoning'.", "param": "reasoning"}},
    {"error": {"message": "Invalid 'tools[0].function.name': string does not match pattern."}},
    {"error": {"message": "Encrypted content is not supported with this model."}},
    {"error": {"message": "This model does not support file_search or image generation."}},
    {"error": {"message": "Could not process image: messages[0]", "code": "tool_use_failed"}},
    {"error": {"message": "Too many image requests in 1 minute", "code": 429}},
    {"error": {"message": "Unable to process input image. Please retry.", "code": 503}},
    "messages.1: `tool_use` ids were found without `tool_result` blocks immediately after",
    "messages[0]: roles must alternate between user and assistant",
    "messages.99.content.0: bad",
    "messages[0].role: Input should be 'human'",
    "openai.RateLimitError: Error code: 429 - {'error': {'message': 'Images per minute exceeds 5'}}",
    "503 UNAVAILABLE. {'error': {'message': 'Unable to process input image.'}}",
    "",
    None,
    7,
]


def repaired(history, format, error):
    messages, findings = repair_rejected(history, get_format(format), error)
    assert {finding.code for finding in findings} == {"rejected"}
    return turnlog.repair(messages, format).messages


def assert_mended(messages, format, gone, stays):
    assert_valid(format, messages)
    assert (gone.lstrip("+") in dumped(messages)) == gone.startswith("+")
    assert stays in dumped(messages)


@pytest.mark.parametrize(("format", "history", "error", "gone", "stays"), CASES.values(), ids=CASES)
def test_what_a_refusal_names_or_describes_is_changed_and_no_more(format, history, error, gone, stays):
    before = copy.deepcopy(history)
    assert_mended(repaired(history, format, {"error": {"message": error}}), format, gone, stays)
    assert history == before


@pytest.mark.parametrize("error", NOT_THE_HISTORY)
def test_any_other_refusal_changes_nothing(format, error):
    history = two_images(format) + THOUGHTS[format]
    assert repair_rejected(history, get_format(format), error) == (history, [])


@pytest.mark.parametrize(
    "error",
    ["TypeError: Failed to fetch", "Unable to retrieve credentials", "Error while downloading https://example.com/x."],
)
def test_links_stay_when_something_else_could_not_be_fetched(error):
    history = links("old", "new")
    assert repair_rejected(history, get_format(GEMINI), error) == (history, [])


def test_a_text_stays_when_only_its_form_is_refused():
    history = [{"role": "user", "content": "Hi."}]
    error = "messages.0.content: Input should be a valid list"
    assert repair_rejected(history, get_format(CHAT), error) == (history, [])


def test_of_many_large_screenshots_only_the_oldest_go():
    shots = [show(BEDROCK, image_block(BEDROCK, png(2500, 10 + n))) + answer(BEDROCK) for n in range(22)]
    error = CASES["many large images"][2]
    _, findings = repair_rejected([message for shot in shots for message in shot], get_format(BEDROCK), error)
    assert [finding.index for finding in findings] == [0, 2]


def test_a_role_that_cannot_be_read_is_mended_first():
    history = [{"role": "bot", "parts": [{"text": "Hi."}]}]
    assert repaired(history, GEMINI, "Please use a valid role: user, model.") == say(GEMINI, "Hi.")


@settings(max_examples=30 * EFFORT)
@given(data=st.data())
def test_repeating_any_refusal_comes_to_an_end_with_a_sendable_history(format, data):
    history, target = data.draw(histories(format)), get_format(format)
    path, value = [target.history_field], history
    while isinstance(value, dict | list) and value and (len(path) == 1 or data.draw(st.integers(0, 5))):
        path.append(key := data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))))
        value = value[key]
    wording = data.draw(st.sampled_from(["bad", *(case[2] for case in CASES.values())]))
    for _ in range(len(history) + 5):
        history, findings = repair_rejected(history, target, f"{'.'.join(map(str, path))}: {wording}")
        if not findings:
            break
    assert not findings
    assert_valid(format, turnlog.repair(history, format).messages)


def test_a_gateways_wrapping_is_taken_off():
    upstream = {"type": "error", "error": {"type": "invalid_request_error", "message": "Could not process image"}}
    body = {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": json.dumps(upstream)}}}
    expected = Refusal(400, "Could not process image", ("invalid_request_error",))
    assert (
        read_refusal(body) == read_refusal(json.dumps([body]).encode()) == read_refusal(expected.as_body()) == expected
    )


def test_a_validators_report_becomes_a_path():
    report = {
        "type": "extra_forbidden",
        "loc": ["body", "messages", 1, "assistant", "odd"],
        "msg": "Extra inputs are not permitted",
    }
    history = changed(called(CHAT), (1,), odd=1)
    assert repaired(history, CHAT, {"message": {"detail": [report]}}) == called(CHAT)
