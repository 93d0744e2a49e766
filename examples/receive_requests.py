"""An endpoint for turnlog's signed requests: a webhook at /events, and a reconciler at /reconcile.

export WEBHOOK_SECRET=$(turnlog webhooks add http://127.0.0.1:9000/events --event ToolCallAborted)
turnlog reconcilers add charge http://127.0.0.1:9000/reconcile --secret "$WEBHOOK_SECRET"
uvicorn --app-dir examples receive_requests:app --port 9000
"""

import os
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request
from standardwebhooks import Webhook, WebhookVerificationError

app = FastAPI()
webhook = Webhook(os.environ["WEBHOOK_SECRET"])
charges: dict[str, str] = {}  # stands in for the bank: a charge's id by its idempotency key


async def verified(request: Request) -> Any:
    try:
        return webhook.verify(await request.body(), dict(request.headers))
    except WebhookVerificationError:
        raise HTTPException(401) from None


@app.post("/events", status_code=204)
def on_event(event: Annotated[Any, Depends(verified)]) -> None:
    data = event["data"]
    if event["type"] == "ToolCallAborted" and data["outcome"] == "unknown" and data["scope"] != "fork":
        print(f"{data['name']!r} may have run, under the key {data['idempotency_key']}", flush=True)


@app.post("/reconcile")
def reconcile(question: Annotated[Any, Depends(verified)]) -> dict[str, Any]:
    if (charge := charges.get(question["data"]["idempotency_key"])) is not None:
        return {"ran": True, "output": {"charge": charge}}
    return {"ran": None}  # say False only if the charge can no longer happen
