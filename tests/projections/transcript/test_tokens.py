import base64
import struct

import pytest

from tests.formats import wire
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, FORMATS, GEMINI, RESPONSES, Call
from tests.projections.transcript.script import Script
from turnlog.domain import jsonio
from turnlog.projections.transcript.tokens import estimate_tokens


def photo(format, width, height):
    """A user's message with a PNG of half a megabyte, of which only the header is real."""
    pixel = base64.b64decode(wire.PIXEL)
    data = base64.b64encode(pixel[:16] + struct.pack(">II", width, height) + pixel[24:] + bytes(500_000))
    return jsonio.loads(jsonio.dumps(wire.say(format, image=True)).replace(wire.PIXEL.encode(), data))


def document(data, media_type="application/pdf"):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return [{"role": "user", "content": [{"type": "document", "source": source}]}]


@pytest.mark.parametrize(
    ("format", "pixels", "tokens"),
    [
        (CHAT, (1024, 1024), 765),
        (RESPONSES, (2048, 4096), 1105),
        (ANTHROPIC, (960, 540), 700),
        (BEDROCK, (8000, 6000), 4784),
        (GEMINI, (300, 300), 258),
        (GEMINI, (1500, 800), 1032),
    ],
)
def test_an_image_counts_by_its_pixels(format, pixels, tokens):
    assert 0 < estimate_tokens(format, photo(format, *pixels)) - tokens < 60


def test_a_linked_image_counts_though_its_json_is_short():
    linked = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}}
    assert 765 < estimate_tokens(CHAT, [{"role": "user", "content": [linked]}]) < 825


def test_a_pdf_counts_by_its_pages_and_a_text_by_its_length():
    pdf = b"%PDF-1.4 /Type /Pages " + b"<< /Type /Page >>" * 3 + bytes(2_000_000)
    assert 6000 < estimate_tokens(ANTHROPIC, document(pdf)) < 6060
    assert 4000 < estimate_tokens(ANTHROPIC, document(b"%PDF-1.7" + bytes(90_000))) < 4060
    plain = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "word " * 800}}
    assert 1000 < estimate_tokens(ANTHROPIC, [{"role": "user", "content": [plain]}]) < 1060


@pytest.mark.parametrize("format", FORMATS)
def test_a_photo_does_not_push_the_history_out_of_a_window(format):
    log = Script(format)
    log.append(wire.turn(format, 0) + photo(format, 4000, 3000))
    assert log.shows("Question 0.", max_tokens=6000) == ["Question 0."]
    assert log.shows("Question 0.", max_tokens=700) == []


def test_a_screenshot_in_an_output_counts_as_an_image_of_the_target():
    log, call = Script(ANTHROPIC), Call("a")
    log.append(wire.say(ANTHROPIC, "First.") + wire.respond(ANTHROPIC, call))
    log.append(wire.results(ANTHROPIC, (call, photo(ANTHROPIC, 2000, 2000)[0]["content"])))
    log.append(wire.answer(ANTHROPIC) + wire.say(ANTHROPIC))
    assert log.shows("First.", max_tokens=2000) == []
    assert log.shows("First.", max_tokens=2000, target=CHAT) == ["First."]
