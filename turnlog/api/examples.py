"""The examples on /docs. They are one story: on an empty store, each succeeds after those before it."""

from __future__ import annotations

from typing import Any

INTRODUCTION = """
The examples tell one story. On an empty store, execute them from the top, and each succeeds.
Replace `TURN_ID` by the `turn_id` from **Begin Turn**, `CLAIM_ID` by the `claim_id` from **Start Call**,
`INPUT_ID` by the `id` from **Send**, and `RESUMED_ID` by the `turn_id` from **Take Up**.
This page cannot show the two feeds, which never end. Read them with `curl -N`.
"""

_CHAT = {"format": "openai-chat"}
_TURN = {"turn_id": "TURN_ID"}
_AGENT = {"agent": "support"}
_PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs="


def _user(content: object) -> dict[str, Any]:
    return {"role": "user", "content": content}


def _looks_up(**orders: str) -> dict[str, Any]:
    calls = [
        {"id": id, "type": "function", "function": {"name": "find_order", "arguments": f'{{"order": "{order}"}}'}}
        for id, order in orders.items()
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


_QUESTION = _user(
    [{"type": "text", "text": "Where are orders A1, A2 and A3?"}, {"type": "image_url", "image_url": {"url": _PIXEL}}]
)
_UNANSWERED = [_user("Where is order A1?"), _looks_up(call_1="A1"), _user("Hello?")]

# What a path's parameter is, unless the example says otherwise.
PATH_VALUES = {
    "conversation_id": "example",
    "call": "call_1",
    "turn": "TURN_ID",
    "input": "INPUT_ID",
    "message": "msg_1",
    "file": "file_1_0",
    "owner": "example-customer",
}

# By heading and operation, in the page's order: the fields, and any path parameter that differs.
# Within a heading, Swagger UI keeps the operations of one path together.
CHAPTERS: dict[str, dict[str, dict[str, Any]]] = {
    "Conversations": {
        "append": {
            **_CHAT,
            "messages": [_QUESTION, _looks_up(call_0="A0", call_1="A1", call_2="A2", call_3="A3")],
            "waiting": ["call_0", "call_1"],
        },
        "read_conversation": {},
        "update_conversation": {"owner": PATH_VALUES["owner"], "title": "Late orders"},
        "list_conversations": {},
    },
    "Approvals": {
        "list_waiting_calls": {},
        "read_decision": {},
        "approve": {},
        "deny": {"call": "call_0", "note": "That is another customer's order."},
    },
    "Tool calls": {
        "list_calls": {},
        "read_call": {},
        "start_call": {"lease_seconds": 3600, "resumable_for": 3600},
        "call_heartbeat": {},
        "leave_job": {"claim_id": "CLAIM_ID", "resumable": True},
        "record_output": {"output": "It ships today."},
        "abort_call": {"call": "call_2", "reason": "cancelled", "may_have_run": True},
        "find_doubts": {"tools": ["find_order"]},
        "record_verdicts": {"verdicts": []},
        "settle_call": {"call": "call_2", "ran": False},
        "admin_abort_call": {"call": "call_3", "reason": "cancelled"},
        "read_transcript": _CHAT,
    },
    "Turns": {
        "begin_turn": _CHAT | _AGENT | {"lease_seconds": 3600, "messages": [_user("And order A4?")]},
        "heartbeat": {},
        "heartbeats": {"leases": [{"conversation_id": "example", "holder": "TURN_ID"}]},
        "report_request": {
            **_CHAT,
            **_TURN,
            "provider": "openai",
            "model": "example",
            "messages": [_looks_up(call_4="A4")],
            "start": ["call_4"],
        },
        "read_claim": _TURN | {"call": "call_4"},
        "call_child": _TURN | {"call": "call_4", "child": "example-sub-agent"},
        "report_attempt": _TURN | {"call": "call_4", "outcome": "error", "error": "The warehouse did not answer."},
        "report_recovery": _TURN | {"scenario": "outage", "action": "escalate", "attempts": 1, "reason": "It is down."},
        "release_call": _TURN | {"call": "call_4"},
        "repair": _TURN | {"scope": "own_turn"},
        "publish": {"chunks": ["I could not ", "look that up."]},
        "read_chunks": {},
        "read_draft": {},
    },
    "The inbox and workers": {
        "send": _CHAT | _AGENT | {"messages": [_user("And order A5?")], "context": {"locale": "en"}},
        "list_inbox": {},
        "withdraw": {},
        "leave_turn": {},
        "take_up": _AGENT | {"lease_seconds": 3600},
        "give_up": {"turn": "RESUMED_ID", "error": "The warehouse is down."},
    },
    "Ending turns": {
        "cancel": {},
        "end_turn": {},
        "follow_stream": {},
    },
    "Messages for people": {
        "read_messages": {},
        "read_file": {},
        "annotate": {"metadata": {"feedback": "good"}},
        "search": {"query": "orders"},
    },
    "Events": {
        "read_events": {},
        "read_steps": {"last": 8},
        "read_log": {},
        "follow_conversation": {},
        "follow_tenant": {},
    },
    "Edits": {
        "fork": {"target": "example-copy"},
        "shorten": {"max_characters": 1000},
        "compact": {"summary": "The customer asked about three orders."},
        "repair_rejection": _CHAT | {"error": {"error": {"code": "invalid_image_format", "message": "Invalid image."}}},
        "withhold": {"replacements": [{"version": 1, "message": _user("Where are my orders?")}]},
        "redact": {"texts": ["It ships today."]},
        "rewind": {"to_version": 1},
        "rewind_before": {"message_id": "msg_1"},
        "switch": {"message_id": "msg_1"},
    },
    "Histories": {
        "sync": _CHAT | {"conversation_id": "example-synced", "messages": _UNANSWERED},
        "import_history": {
            **_CHAT,
            "conversation_id": "example-imported",
            "messages": _UNANSWERED,
            "owner": PATH_VALUES["owner"],
            "created_at": "2024-01-31T12:00:00Z",
        },
        "check_history": _CHAT | {"messages": _UNANSWERED},
        "repair_history": _CHAT | {"messages": _UNANSWERED},
    },
    "Administration": {
        "admin_repair": {"dry_run": True},
        "read_usage": {},
        "read_health": {},
        "hold": {"reason": "Case 2031-17"},
        "lift_hold": {},
        "erase": {"conversation_id": "example-synced"},
        "export_owner": {},
        "erase_owner": {},
    },
}
EXAMPLES = {name: example for chapter in CHAPTERS.values() for name, example in chapter.items()}
