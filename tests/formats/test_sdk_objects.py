"""What an SDK returns is stored as that SDK would send it. Each SDK here talks to a mock on the loopback address."""

import base64
import json
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pydantic
import pytest

import turnlog
from tests.formats import wire
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, Call

A = Call("call_a")
ANSWER = '{"price": "4.20"}'
BINARY = base64.b64encode(b"\xfb\xff\xfe signed").decode()  # which the two alphabets write differently


class Price(pydantic.BaseModel):
    price: Decimal


class Shelf(pydantic.BaseModel):
    shelf: int


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        status, reply = self.server.status, self.server.reply
        if is_stream := isinstance(reply, list):
            body = "".join(f"event: {e.get('type')}\n" * ("type" in e) + f"data: {json.dumps(e)}\n\n" for e in reply)
        else:
            body = json.dumps(reply)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def openai(mock):
    from openai import OpenAI

    with OpenAI(api_key="fake", base_url=mock.url, max_retries=0) as client:
        yield client


@pytest.fixture
def anthropic(mock):
    from anthropic import Anthropic

    with Anthropic(api_key="fake", base_url=mock.url, max_retries=0) as client:
        yield client


@pytest.fixture
def gemini(mock):
    from google.genai import Client

    with Client(api_key="fake", vertexai=False, http_options={"base_url": mock.url}) as client:
        yield client


@pytest.fixture
def bedrock(mock, monkeypatch, tmp_path):
    import botocore.session

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
    client = botocore.session.get_session().create_client("bedrock-runtime", "us-east-1", endpoint_url=mock.url, **keys)
    yield client
    client.close()


def assert_sent_alike(mock, log, format, objects, send):
    mock.reply = {}
    log.append(objects, format)
    send(objects)
    send(log.transcript(format).messages)
    assert mock.requests[-1] == mock.requests[-2]


@pytest.mark.parametrize("way", ["plain", "streamed", "parsed"])
def test_openai_chat(mock, openai, log, way):
    from openai import pydantic_function_tool

    (message,) = wire.respond(CHAT, A, text=ANSWER)
    request = {"model": "m", "messages": wire.say(CHAT), "tools": [pydantic_function_tool(Shelf, name=A.name)]}
    head = {"id": "c", "model": "m", "created": 1}
    mock.reply = head | {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}
    if way == "streamed":
        delta = message | {"tool_calls": [message["tool_calls"][0] | {"index": 0}]}
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls"}
        mock.reply = [head | {"object": "chat.completion.chunk", "choices": [choice]}]
        with openai.chat.completions.stream(**request) as stream:
            completion = stream.get_final_completion()
    elif way == "parsed":
        completion = openai.chat.completions.parse(**request, response_format=Price)
    else:
        completion = openai.chat.completions.create(**request)
    with pytest.raises(turnlog.InvalidMessage, match=r"whole response.*choices\[0\].message"):
        log.append([completion], CHAT)
    objects = [*wire.say(CHAT), completion.choices[0].message, *wire.results(CHAT, (A, "9"))]
    assert_sent_alike(mock, log, CHAT, objects, lambda sent: openai.chat.completions.create(model="m", messages=sent))


@pytest.mark.parametrize("way", ["plain", "streamed", "parsed"])
def test_openai_responses(mock, openai, log, way):
    from openai import pydantic_function_tool

    reasoning, call = wire.respond(RESPONSES, A, thought="t")
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    mock.reply = whole = {"id": "r", "object": "response", "output": [reasoning, message, call | {"id": "fc_1"}]}
    request = {"model": "m", "input": "Hello.", "tools": [pydantic_function_tool(Shelf, name=A.name)]}
    if way == "streamed":
        mock.reply = [
            {"type": "response.created", "response": whole | {"output": []}},
            {"type": "response.completed", "response": whole},
        ]
        with openai.responses.stream(**request, text_format=Price) as stream:
            response = stream.get_final_response()
    elif way == "parsed":
        response = openai.responses.parse(**request, text_format=Price)
    else:
        response = openai.responses.create(model="m", input="Hello.")
    with pytest.raises(turnlog.InvalidMessage, match="whole response"):
        log.append([response], RESPONSES)
    objects = [*wire.say(RESPONSES), *response.output, *wire.results(RESPONSES, (A, "9"))]
    assert_sent_alike(mock, log, RESPONSES, objects, lambda sent: openai.responses.create(model="m", input=sent))
    assert "parsed" not in wire.dumped([event.data for event in log.events()])


@pytest.mark.parametrize("way", ["plain", "streamed", "parsed"])
def test_anthropic(mock, anthropic, log, new_chat, way):
    (message,) = wire.respond(ANTHROPIC, A, text=ANSWER, thought="t")
    usage = {"input_tokens": 1, "output_tokens": 1}
    mock.reply = whole = message | {"id": "m", "type": "message", "model": "m", "usage": usage}
    request = {"model": "m", "max_tokens": 9, "messages": wire.say(ANTHROPIC)}
    if way == "streamed":
        mock.reply = [{"type": "message_start", "message": whole | {"content": []}}]
        for index, block in enumerate(message["content"]):
            mock.reply.append({"type": "content_block_start", "index": index, "content_block": block})
            mock.reply.append({"type": "content_block_stop", "index": index})
        mock.reply.append({"type": "message_stop"})
        with anthropic.messages.stream(**request, output_format=Price) as stream:
            answer = stream.get_final_message()
    elif way == "parsed":
        answer = anthropic.messages.parse(**request, output_format=Price)
    else:
        answer = anthropic.messages.create(**request)
    before, after = wire.say(ANTHROPIC), wire.results(ANTHROPIC, (A, "9"))
    objects = [*before, {"role": "assistant", "content": answer.content}, *after]
    assert_sent_alike(
        mock, log, ANTHROPIC, objects, lambda sent: anthropic.messages.create(**request | {"messages": sent})
    )
    (other := new_chat()).append([*before, answer, *after], ANTHROPIC)
    assert other.transcript(ANTHROPIC).messages == mock.requests[-1]["messages"]


@pytest.mark.parametrize("way", ["plain", "streamed", "chat", "streamed chat", "made by hand"])
def test_gemini(mock, gemini, log, way):
    from google.genai import types

    call = {"functionCall": {"name": A.name, "args": {"shelf": None}}, "thoughtSignature": BINARY}
    chunks = [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
        for part in ({"text": "On it."}, call)
    ]
    mock.reply = chunks if "streamed" in way else chunks[1]
    objects = [
        types.UserContent(["Hello.", types.Part.from_bytes(data=base64.b64decode(wire.PIXEL), mime_type="image/png")])
    ]
    if "chat" in way:
        chat = gemini.chats.create(model="m")
        list(chat.send_message_stream("Hello.")) if "streamed" in way else chat.send_message("Hello.")
        objects = chat.get_history()
    elif way == "streamed":
        stream = gemini.models.generate_content_stream(model="m", contents=objects)
        objects.append(types.ModelContent([part for chunk in stream for part in chunk.parts]))
    elif way == "plain":
        objects.append(gemini.models.generate_content(model="m", contents=objects).candidates[0].content)
    else:
        objects.append(types.ModelContent([types.Part.from_function_call(name=A.name, args={})]))
    objects.append(types.UserContent([types.Part.from_function_response(name=A.name, response={"output": 9})]))
    mock.reply = {}
    log.append(objects, GEMINI)
    for contents in (objects, log.transcript(GEMINI).messages):
        gemini.models.generate_content(model="m", contents=contents)
    theirs, ours = (request["contents"] for request in mock.requests[-2:])
    if (
        way == "streamed chat"
    ):  # the SDK keeps each chunk as a content, and Gemini refuses a call after the model's turn
        theirs[1:3] = [theirs[1] | {"parts": theirs[1]["parts"] + theirs[2]["parts"]}]
    assert ours == theirs


def test_a_gemini_part_given_as_an_output_is_not_nested(log):
    from google.genai.types import Part

    calls = [Call("a"), Call("b")]
    log.append(wire.say(GEMINI) + wire.respond(GEMINI, *calls), GEMINI)
    log.record_output("a", Part.from_function_response(name=A.name, response={"weight": 9}))
    log.record_output(
        "b", [Part(text="Here."), Part.from_bytes(data=base64.b64decode(wire.PIXEL), mime_type="image/png")]
    )
    assert [part["functionResponse"] for part in log.transcript(GEMINI).messages[-1]["parts"]] == [
        {"id": "a", "name": A.name, "response": {"weight": 9}},
        {"id": "b", "name": A.name, "response": {"output": "Here."}, "parts": [wire.image_block(GEMINI)]},
    ]


def test_the_formats_own_output_given_as_an_output_is_not_nested(log, format):
    (message,) = results = wire.results(format, (A, "9"))
    log.append(wire.say(format) + wire.respond(format, A), format)
    log.record_output(A.id, message if format in (CHAT, RESPONSES) else message.get("content", message.get("parts"))[0])
    assert log.transcript(format).messages[-1:] == results


def test_bedrock(mock, bedrock, log):
    (message,) = wire.respond(BEDROCK, A, text="On it.")
    message["content"].insert(0, {"reasoningContent": {"redactedContent": BINARY}})
    image = {"image": {"format": "png", "source": {"bytes": base64.b64decode(wire.PIXEL)}}}
    asked = wire.show(BEDROCK, image, {"document": {"format": "txt", "name": "a", "source": {"bytes": "Plain tëxt."}}})
    mock.reply = {"output": {"message": message}}
    objects = [
        *asked,
        bedrock.converse(modelId="m", messages=asked)["output"]["message"],
        *wire.results(BEDROCK, (A, "9")),
    ]
    log.append(objects, BEDROCK)
    for messages in (objects, turnlog.for_boto3(log.transcript(BEDROCK).messages)):
        bedrock.converse(modelId="m", messages=messages)
    assert mock.requests[-1] == mock.requests[-2]


@pytest.mark.parametrize("sdk", ["openai", "anthropic", "gemini", "bedrock"])
def test_each_sdks_exception_is_read_also_inside_a_frameworks_own(request, mock, sdk):
    from turnlog.formats.rejections.refusals import read_refusal

    client, cause = request.getfixturevalue(sdk), {"message": "Could not process image"}
    mock.status, mock.reply = 400, cause if sdk == "bedrock" else {"error": cause}
    send = {
        "openai": lambda: client.responses.create(model="m", input="Hello."),
        "anthropic": lambda: client.messages.create(model="m", max_tokens=9, messages=[]),
        "gemini": lambda: client.models.generate_content(model="m", contents="Hello."),
        "bedrock": lambda: client.converse(modelId="m"),
    }[sdk]
    with pytest.raises(Exception, match="Could not process") as raised:
        send()
    wrapper = RuntimeError("The model failed.")
    wrapper.__cause__ = raised.value
    assert read_refusal(raised.value)[:2] == read_refusal(wrapper)[:2] == (400, "Could not process image")


@pytest.mark.parametrize(
    ("format", "message", "looks_like"),
    [
        (CHAT, {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "a", "toolName": "f"}]}, "AI SDK"),
        (RESPONSES, {"type": "human", "data": {"content": "Hi.", "type": "human"}}, "LangChain"),
        (GEMINI, {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi."}]}, "pydantic-ai"),
    ],
)
def test_append_refuses_a_frameworks_own_shape_by_name(log, format, message, looks_like):
    with pytest.raises(turnlog.InvalidMessage, match=looks_like):
        log.append([message], format)
