"""Each framework as the worker's handler behind the router, with its real OpenAI client."""

import base64
import json

import httpx
import pytest
from fastapi import FastAPI

import turnlog
from tests.integrations.worker_app import HANDLERS
from tests.support.mock_model import MockModel
from tests.ui.test_router import PNG, events, file, said, streamed
from turnlog.ui import chat_router

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
PDF = b"%PDF-1.4\n%%EOF"


@pytest.mark.parametrize("framework", HANDLERS)
async def test_files_an_approval_a_regeneration_and_an_edit(sqlite_db, framework):
    ran = []

    async def refund() -> str:
        """Refund it."""
        ran.append("refund")
        return "Refunded."

    async def post(*messages, **fields):
        return await http.post("/ai-sdk", json={"id": "c", "messages": messages} | fields)

    store, app = turnlog.aconnect(sqlite_db.url), FastAPI()
    app.include_router(chat_router(store, agent="support", owner=lambda: "ann"))
    http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
    with MockModel() as model:
        async with http, store, store.worker(framework(store, model.url, [refund]), agent="support"):
            first = said("See.", parts=[file(PNG), file(PDF), file(b"first,row")])
            assert streamed(await post(first)) == "Done."
            sent = [base64.b64encode(PNG).decode(), base64.b64encode(PDF).decode(), "first,row", "See."]
            assert [part for part in sent if part not in json.dumps(model.body)] == []

            assert events(await post(said("call refund", "u2")))[-1]["finishReason"] == "tool-calls"
            asking = (await http.get("/ai-sdk/c/messages")).json()[-1]
            asking["parts"][-1]["state"], asking["parts"][-1]["approval"]["approved"] = "approval-responded", True
            assert (streamed(await post(asking)), ran) == ("Done.", ["refund"])

            assert streamed(await post(first, trigger="regenerate-message")) == "Done."
            assert "Done." not in json.dumps(model.body)
            assert streamed(await post(said("Other."), messageId="u1")) == "Done."
            assert ("Other." in json.dumps(model.body), "See." in json.dumps(model.body)) == (True, False)
            assert [one["id"] for one in (await http.get("/ai-sdk/c/messages")).json()] == ["u1", "u1:answer"]
