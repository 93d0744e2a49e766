"""Each integration sets aside what a provider refuses, and tries again."""

import pytest

from tests.integrations.real_clients import APPS, ID, IMAGE
from tests.support.chat import CHAT, event_types, user

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("send", APPS)]


def the_last_image(messages):
    """Only the place tells which of two images is meant."""
    for index, message in reversed([*enumerate(messages)][2:]):
        if IMAGE in str(message):
            return {"message": "Invalid value.", "param": f"messages[{index}].content[1]"}
    return None


async def test_a_refused_image_is_set_aside_for_good(store, model, send):
    model.refuses = the_last_image
    await send(store, model, "One.", image=True)

    await send(store, model, "Two.", image=True)
    await send(store, model, "Three.")

    _, refused, accepted, last = model.requests
    assert [str(request).count(IMAGE) for request in (refused, accepted, last)] == [2, 1, 1]
    assert last[: len(accepted)] == accepted and str(last).count("Two.") == 1
    assert str(store.conversation(ID).events()).count(IMAGE) == 2


async def test_a_refusal_that_the_history_did_not_cause_changes_nothing(store, model, send):
    model.refuses = lambda _: {"message": "Unsupported parameter.", "param": "temperature"}

    with pytest.raises(Exception, match="Unsupported parameter"):
        await send(store, model, "One.", image=True)

    assert len(model.requests) == 1 and "MessagesReplaced" not in event_types(store.conversation(ID))


async def test_a_request_is_tried_four_times_at_most(store, model, send):
    picture = user([{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": IMAGE}}])
    store.conversation(ID).append([picture, {"role": "assistant", "content": "Nice."}] * 9, CHAT)
    model.refuses = the_last_image

    with pytest.raises(Exception, match="Invalid value"):
        await send(store, model, "Well?")

    assert [str(request).count(IMAGE) for request in model.requests] == [9, 8, 7, 6]
