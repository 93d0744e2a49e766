"""A loopback model that speaks OpenAI's Chat and Responses APIs. It shares no code with turnlog.

To the message "call a b" it answers by calling the tools a and b, and to anything else with text. Like a real
provider, it rejects a history unless each call has exactly one output: in Chat, before anyone else speaks.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise


class MockModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.body = None  # of the last request
        self.history = []  # of the last request, as (role, call id, text)
        self.answered = []  # the history of each request that got an answer
        self.down = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def outputs(self, tool):
        ids = [id for role, id, name in self.history if role == "call" and name == tool]
        return [text for role, id, text in self.history if role == "output" and id in ids]

    def only_grew(self):
        """Say whether each request that was answered is a prefix of the next."""
        return all(later[: len(earlier)] == earlier for earlier, later in pairwise(self.answered))

    def heard(self, words):
        return sum(role == "user" and words in text for role, _, text in self.history)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        chat, self.server.body = "messages" in body, body
        history = self.server.history = list(read(body["messages" if chat else "input"]))
        if self.server.down:
            return self.reply(500, {"error": {"message": "The model is down."}})
        if fault := find_fault(history, in_order=chat):
            return self.reply(400, {"error": {"message": fault, "type": "invalid_request_error"}})
        self.server.answered.append(history)
        role, _, text = history[-1]
        names = text.split()[1:] if role == "user" and text.startswith("call ") else []
        calls = [(f"call_{uuid.uuid4().hex}", name) for name in names]
        if chat and body.get("stream"):
            return self.send(200, "text/event-stream", chat_stream(calls))
        self.reply(200, (chat_reply if chat else responses_reply)(calls))

    def reply(self, status, body):
        self.send(status, "application/json", json.dumps(body))

    def send(self, status, content_type, text):
        data = text.encode()
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def read(messages):
    for message in messages:
        if message.get("type") == "function_call":
            yield "call", message["call_id"], message["name"]
        elif message.get("type") == "function_call_output":
            yield "output", message["call_id"], str(message["output"])
        elif message["role"] == "tool":
            yield "output", message["tool_call_id"], str(message["content"])
        else:
            content = message.get("content") or ""
            text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
            yield message["role"], None, text
            for call in message.get("tool_calls") or []:
                yield "call", call["id"], call["function"]["name"]


def find_fault(history, in_order):
    awaited = set()
    for role, id, _ in [*history, ("end", None, "")]:
        if role == "call":
            awaited.add(id)
        elif role == "output" and id not in awaited:
            return f"The output for {id} answers no open call."
        elif role == "output":
            awaited.remove(id)
        elif awaited and (in_order or role == "end"):
            return f"No tool output found for {min(awaited)}."
    return None


def chat_reply(calls):
    message = {"role": "assistant", "content": None if calls else "Done."}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}} for id, name in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    id = f"chatcmpl-{uuid.uuid4().hex}"
    return {"id": id, "object": "chat.completion", "created": 1_800_000_000, "model": "mock", "choices": [choice]}


def chat_stream(calls):
    reply = chat_reply(calls) | {"object": "chat.completion.chunk"}
    (choice,) = reply["choices"]
    choice["delta"] = choice.pop("message")
    for index, call in enumerate(choice["delta"].get("tool_calls", [])):
        call["index"] = index
    return f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"


def responses_reply(calls):
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    items = [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": "{}"}
        for id, name in calls
    ] or [{"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": [text]}]
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 1_800_000_000,
        "model": "mock",
        "status": "completed",
        "output": [item | {"status": "completed"} for item in items],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
