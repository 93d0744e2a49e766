"""The tools of real MCP servers, through the runner."""

import asyncio
import base64
import io
import json
import re
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from PIL import Image

from tests.runner import mcp_server
from tests.runner.kit import logged, outputs, scripted
from tests.runner.mock import Says
from tests.support.paths import ROOT
from tests.support.servers import serving
from turnlog import ConfigurationError
from turnlog.runner import Anthropic, OpenAIChat, OpenAIResponses, Retry, mcp_tools
from turnlog.runner import mcp as mcp_module

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def _served():
    server = mcp_server.Scripted()
    with serving(server.app) as url:
        server.url = url + "/mcp"
        yield server


@pytest.fixture
def server(_served):
    _served.reset()
    return _served


@pytest.fixture
async def client(server):
    async with Client(server.url) as opened:
        yield opened


def text(words):
    return {"type": "text", "text": words}


def png():
    Image.new("RGB", (2, 2)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


async def call(chat, tools, name="act", arguments="{}"):
    result = await scripted((name, arguments), "Done.", tools=tools).run(chat, "Go.")
    assert result.text == "Done."
    return result.tools[0]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("bare", [False, True])
async def test_a_tool_of_the_last_page_gets_its_arguments_and_the_calls_key(server, achat, mode, bare):
    schema = {"type": "object", "properties": {"context": {"type": "string"}, "a-b": {}}, "required": ["context"]}
    server.offer(*"abcd", "files.read", schema=schema, description="Read.")
    async with Client(server.url, mode=mode) as client:
        tools = await mcp_tools(client.session if bare else client, prefix="x_")
        invalid = await call(achat, tools, "x_files_read", {"context": 1})
        valid = await call(achat, tools, "x_files_read", {"context": "c", "a-b": None})

    assert [tool.name for tool in tools] == ["x_a", "x_b", "x_c", "x_d", "x_files_read"]
    assert (tools[0].description, tools[0].parameters) == ("Read.", schema)
    assert (invalid.status, valid.output) == ("aborted", "files.read")
    (sent,) = server.calls
    assert sent.arguments == {"context": "c", "a-b": None}
    assert sent.meta["turnlog/idempotency-key"] == (await achat.call(valid.key)).idempotency_key


async def test_every_name_becomes_one_that_providers_accept_and_reaches_its_own_tool(server, client, achat):
    own = ["a.b", "a_b", "x" * 100 + "1", "x" * 100 + "2", "天気", "c/d"]
    server.offer(*own)
    tools = await mcp_tools(client)
    assert [(await call(achat, tools, tool.name)).output for tool in tools] == own
    assert "a_b" not in [tool.name for tool in tools]
    assert (tools[-1].description, tools[-1].parameters) == ("", {"type": "object", "properties": {}})

    server.offer(*reversed(own))
    async with Client(server.url) as other:
        assert [tool.name for tool in reversed(await mcp_tools(other))] == [tool.name for tool in tools]


@pytest.mark.parametrize("cursor_after", [lambda start: "0", lambda start: str(start + 2)])
async def test_a_list_without_an_end_is_refused(server, client, monkeypatch, cursor_after):
    monkeypatch.setattr(mcp_module, "_MOST_PAGES", 5)
    server.cursor_after = cursor_after
    with pytest.raises(ConfigurationError, match="repeats a page, or has more than 5"):
        await mcp_tools(client)


async def test_the_user_chooses_tools_and_policies_and_the_servers_hints_do_not(server, client):
    server.offer("a.1", "b", "c", annotations=types.ToolAnnotations(read_only_hint=True, idempotent_hint=True))

    async def policies(**options):
        return [(t.name, t.needs_approval, t.retry.policy) for t in await mcp_tools(client, **options)]

    assert await policies(include=["b"]) == [("b", False, "never")]
    assert await policies(exclude=["c"], needs_approval=["a.1"], retry={"b": Retry("safe")}) == [
        ("a_1", True, "never"),
        ("b", False, "safe"),
    ]
    assert await policies(
        include=lambda tool: tool.name == "c",
        needs_approval=True,
        retry=lambda tool: Retry("safe" if tool.annotations.read_only_hint else "never"),
    ) == [("c", True, "safe")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"needs_approval": ["atc"]}, "which the MCP server lacks. It has: act"),
        ({"needs_approval": "act"}, "a list of names"),
        ({"exclude": ["atc"]}, "lacks"),
        ({"retry": {"atc": Retry()}}, "lacks"),
        ({"retry": "safe"}, "takes retry=Retry"),
        ({"prefix": "a.b"}, "A prefix is"),
        ({"timeout_seconds": 0}, "above 0"),
    ],
)
async def test_a_wrong_option_is_refused(client, options, words):
    with pytest.raises(ConfigurationError, match=words):
        await mcp_tools(client, **options)


async def test_what_is_no_session_is_refused(server):
    with pytest.raises(ConfigurationError, match="not str"):
        await mcp_tools(server.url)


async def test_a_tool_with_a_broken_schema_is_named_and_can_be_left_out(server, client):
    server.tools.append(types.Tool(name="bad", input_schema={"type": "object", "$ref": "#/none"}))
    with pytest.raises(ConfigurationError, match="the tool bad"):
        await mcp_tools(client)
    assert [tool.name for tool in await mcp_tools(client, exclude=["bad"])] == ["act"]


async def test_a_call_reaches_the_server_only_after_its_approval(server, client, achat):
    runner = scripted(("act", {}), "Done.", tools=await mcp_tools(client, needs_approval=True))
    (waiting,) = (await runner.run(achat, "Go.")).tools
    assert (waiting.status, server.calls) == ("waiting", [])
    await runner.approve(achat, waiting.key)
    assert await outputs(achat) == ["act"]


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "shop://a", **fields}}


@pytest.mark.parametrize(
    ("content", "structured", "output"),
    [
        ([], None, ""),
        ([text("a"), text("b")], None, "a\nb"),
        ([], {"n": "é"}, '{"n":"é"}'),
        ([], {"result": []}, '{"result":[]}'),
        ([text('{"b": 1, "a": 2}')], {"a": 2, "b": 1}, '{"b": 1, "a": 2}'),
        ([text("3")], {"result": 3}, "3"),
        ([text("1")], {"result": True}, '1\n{"result":true}'),
        ([text("Found one.")], {"id": 7}, 'Found one.\n{"id":7}'),
        ([resource(text="Hi")], None, "Resource shop://a:\nHi"),
        ([resource(blob="SGk=", mimeType="text/csv")], None, "Resource shop://a:\nHi"),
        (
            [{"type": "resource_link", "name": "a", "uri": "shop://a"}],
            None,
            '{"name":"a","uri":"shop://a","type":"resource_link"}',
        ),
        (
            [{"type": "audio", "data": "SGk=", "mimeType": "audio/wav"}],
            None,
            "[Left out here: one file of the type audio/wav. An output cannot hold a file of this type.]",
        ),
    ],
)
async def test_the_model_reads_all_of_a_result_once(server, client, achat, content, structured, output):
    server.results = [{"content": content, "structuredContent": structured}]
    assert (await call(achat, await mcp_tools(client))).output == output


@pytest.mark.parametrize("api", [Anthropic, OpenAIResponses, OpenAIChat])
async def test_an_image_reaches_the_model_as_an_image(server, client, ask, model, api):
    server.results = [{"content": [text("A chart."), {"type": "image", "data": png(), "mimeType": "image/png"}]}]
    await ask(api, Says(calls=[("act", {})]), Says("Done."), tools=await mcp_tools(client))
    sent = json.dumps(model.requests[1])
    assert "A chart." in sent
    assert f'"data": "{png()}"' in sent or f'"data:image/png;base64,{png()}"' in sent


@pytest.mark.parametrize(
    ("result", "kind", "words", "attempts"),
    [
        ({"content": [text("No such order.")], "isError": True}, "execution", "No such order.", 1),
        ({"content": [], "isError": True}, "execution", "gave no reason", 1),
        ({"content": [text("x" * 20_005)], "isError": True}, "execution", "Left out here: 5 characters", 1),
        (MCPError(types.INVALID_PARAMS, "Unknown tool"), "invalid_request", "-32602: Unknown tool.", 1),
        (MCPError(7, "Odd"), "external", "may have had its effect", 1),
        (MCPError(types.INTERNAL_ERROR, "Down"), "external", "may have had its effect", 3),
        (MCPError(types.REQUEST_TIMEOUT, "Slow"), "timeout", "may have had its effect", 3),
    ],
)
async def test_a_failure_is_an_error_output_and_is_repeated_only_under_a_policy(
    server, client, achat, result, kind, words, attempts
):
    for retry, expected in ((Retry(), 1), (Retry("idempotent"), attempts)):
        server.results, server.calls = [result] * 3, []
        activity = await call(achat, await mcp_tools(client, retry=retry))
        assert activity.output.startswith(f"Error ({kind})") and words in activity.output
        assert (len(server.calls), len({sent.meta["turnlog/idempotency-key"] for sent in server.calls})) == (
            expected,
            1,
        )


async def test_a_result_that_breaks_its_schema_says_that_the_tool_may_have_run(server, client, achat):
    server.offer("act", output_schema={"type": "object"})
    activity = await call(achat, await mcp_tools(client, retry=Retry("safe")))
    assert ("may have had its effect" in activity.output, len(server.calls)) == (True, 1)


async def test_a_call_that_times_out_leaves_the_session_usable(server, client, achat):
    async def hang():
        await asyncio.Event().wait()

    (tool,) = await mcp_tools(client)
    server.results, tool.timeout_seconds = [hang], 0.2
    assert (await call(achat, [tool])).output.startswith("Error (timeout)")
    server.results, tool.timeout_seconds = [], 60
    assert (await call(achat, [tool])).output == "act"


@contextmanager
def shop_over_http():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, mcp_server.__file__, str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    try:
        yield url
    finally:
        process.kill()
        process.wait()


@asynccontextmanager
async def shop(transport):
    if transport == "stdio":
        async with Client(StdioServerParameters(command=sys.executable, args=[mcp_server.__file__])) as client:
            yield client
    else:
        with shop_over_http() as url:
            async with Client(streamable_http_client(url, keep_open_on_network_error=True)) as client:
                yield client


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_the_turn_goes_on_when_the_servers_process_dies(achat, transport):
    async with shop(transport) as client:
        tools = await mcp_tools(client)
        assert (await call(achat, tools, "sizes", {"item": "hat"})).output == "hat S\nhat M"
        for name in ("die", "sizes"):
            output = (await call(achat, tools, name, {"item": "hat"})).output
            assert output.startswith("Error (unavailable)") and "may have had its effect" in output
    assert (await call(achat, tools, "sizes", {"item": "hat"})).status == "error"


@pytest.mark.slow
async def test_a_transport_that_cancels_its_block_leaves_the_call_closed(achat):
    with shop_over_http() as url, pytest.raises(ExceptionGroup):
        async with Client(url) as client:
            await call(achat, await mcp_tools(client), "die")
    (aborted,) = await logged(achat, "ToolCallAborted")
    assert aborted["outcome"] == "unknown"


def test_the_runner_needs_no_mcp_until_its_tools_are_asked_for():
    code = """
import asyncio, sys
sys.modules["mcp"] = None
from turnlog.runner import mcp_tools
assert "jsonschema" not in sys.modules
asyncio.run(mcp_tools(None))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert "pip install 'turnlog[mcp]'" in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_the_guides_programs_print_what_it_says(tmp_path):
    page = (ROOT / "docs/guides/mcp.md").read_text()
    code, shown = ("".join(re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)) for kind in ("python", "text"))
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout == shown, done.stderr
