"""A history that the provider refuses, and the size of one with an image."""

import base64
import io
import random

import pytest
from PIL import Image

from tests.runner.kit import history, scripted
from tests.runner.mock import Fails, Says
from tests.support.chat import CHAT
from turnlog.runner import Hooks, OpenAIChat, Recovery

pytestmark = pytest.mark.anyio


def showing(url):
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}


def refusing(number):
    return Fails(400, f"Invalid 'messages[{number}].content[0].image_url.url'. The image cannot be read.")


@pytest.fixture
async def pictures(achat):
    for number in range(5):
        await achat.append(
            [showing(f"https://example.com/{number}.png"), {"role": "assistant", "content": "Ok."}], CHAT
        )

    async def left():
        text = str(await history(achat))
        return [number for number in range(5) if f"/{number}.png" in text]

    return left


@pytest.mark.parametrize("instructions", [None, "Be brief."])
async def test_the_part_that_a_provider_names_is_set_aside_and_the_request_is_sent_again(ask, pictures, instructions):
    result = await ask(OpenAIChat, refusing(2 + bool(instructions)), Says("Fine."), instructions=instructions)
    assert (result.text, [decision.scenario for decision in result.recoveries]) == ("Fine.", ["rejected_history"])
    assert await pictures() == [0, 2, 3, 4]


async def test_a_turn_sets_parts_aside_three_times_at_most(ask, pictures):
    result = await ask(OpenAIChat, *map(refusing, (0, 2, 4, 6)))
    assert result.error.code == "provider_error" and await pictures() == [3, 4]


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (Fails(401, "Incorrect API key provided."), {}),
        (refusing(0), {"instructions": "Be brief."}),
        (refusing(0), {"recovery": Recovery(recipes={"rejected_history": []})}),
        (refusing(0), {"hooks": Hooks(before_request=lambda request: request.messages.insert(0, showing("x")))}),
    ],
)
async def test_a_refusal_that_is_not_of_the_stored_history_changes_nothing(ask, pictures, answer, options):
    result = await ask(OpenAIChat, answer, **options)
    assert (result.error.code, result.recoveries) == ("provider_error", [])
    assert await pictures() == [0, 1, 2, 3, 4]


async def test_a_photo_counts_by_its_pixels_and_not_by_its_bytes(achat):
    Image.frombytes("RGB", (800, 800), random.Random(1).randbytes(800 * 800 * 3)).save(photo := io.BytesIO(), "PNG")
    message = showing(f"data:image/png;base64,{base64.b64encode(photo.getvalue()).decode()}")
    roomy = await scripted("A photo.", recovery=Recovery(context_window=8000)).run(achat, [message])
    tight = await scripted("A photo.", recovery=Recovery(context_window=300)).run(achat, "And?")
    assert not roomy.recoveries and tight.recoveries[0].scenario == "prompt_budget_pressure"
