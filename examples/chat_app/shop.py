"""The shop's tools, and a script that stands in for a model."""

import asyncio
import os
import random
import re

from turnlog.runner import Provider, Reply, Request, Retry, ScriptedProvider, ToolContext, ToolError, tool

INSTRUCTIONS = "You are the support agent of a kitchen shop. Be brief, and write plain text."
ORDERS = {7: "copper kettle", 12: "cast iron pan"}
CARRIER_SECONDS = float(os.environ.get("CARRIER_SECONDS", "3"))


def item_of(order: int) -> str:
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}.")
    return ORDERS[order]


@tool(retry=Retry("idempotent"))  # so the worker that takes a dead one's turn over may run it again
async def track_parcel(order: int) -> str:
    """Ask the carrier where an order's parcel is."""
    item = item_of(order)
    await asyncio.sleep(CARRIER_SECONDS)
    return f"The {item} left the depot nine days ago, and has not been scanned since."


@tool(needs_approval=True, retry=Retry("idempotent"))
async def refund(order: int, context: ToolContext) -> str:
    """Refund an order."""
    # A real shop passes the key to its bank, so that no crash can make it pay twice.
    return f"The {item_of(order)} is refunded, with the reference {context.idempotency_key[:8]}."


TOOLS = [track_parcel, refund]
POLICY = (
    "You can return anything within thirty days, used or not. Pack it in any box, stick on the label from your order "
    "page, and leave it at a post office. We pay the postage. Once the parcel has been scanned, the money goes back "
    "to the card that you paid with, which takes most banks two or three days.\n\n"
    "Knives are the one exception: wrap the blade in cardboard first, for the sake of whoever opens the box. If "
    "something came broken, send nothing back. Tell me the order's number, and I will refund it here."
)


def next_step(messages: list[dict]):
    """Decide as a model would, from the messages alone, so that every replica goes on alike."""
    texts = [str(message["content"]) for message in messages]
    # After an edit or a regeneration, turnlog adds a notice of each refund that is no longer in the chat.
    text = next(text for text in reversed(texts) if not text.startswith("[Earlier action]"))
    if messages[-1]["role"] == "tool":
        if "refunded" in text:
            return f"Done. {text} The money should reach you within three days."
        if "depot" in text:
            return f"{text} I am sorry: it is probably lost. I can refund it, if you like."
        return "That did not go through. Is there anything else that I can do?"
    order = {"order": int(number[0]) if (number := re.search(r"\d{1,9}", text)) else 7}
    if "refund" in text.lower():
        if any(f"The {ORDERS.get(order['order'])} is refunded" in earlier for earlier in texts):
            return "That order has been refunded already."
        return ["I can do that as soon as you confirm it.", ("refund", order)]
    if re.search("where|track|parcel", text.lower()):
        return ["Let me ask the carrier.", ("track_parcel", order)]
    opening = random.choice(["Here is how returns work.", "Gladly.", "Returns are simple.", "Of course."])
    if "return" in text.lower():
        return f"{opening} {POLICY}"
    return "I am only a script. Ask me where order 7 is, how returns work, or for a refund."


class ShopModel(Provider):
    name = model = "scripted"
    format = "openai-chat"

    async def respond(self, request: Request, listener) -> Reply:
        async def slowly(event, text="", reasoning=""):
            await asyncio.sleep(0.05)
            await listener(event, text)

        return await ScriptedProvider(next_step(request.messages)).respond(request, slowly)
