"""Tools whose parameters are a JSON schema."""

import copy
from functools import partial

import pytest
from starlette.responses import JSONResponse

from tests.runner.kit import logged, outputs, scripted
from tests.support.servers import serving
from turnlog import ConfigurationError
from turnlog.runner import OpenAIChat, Tool, ToolContext, client_tool, tool

pytestmark = pytest.mark.anyio


def of(properties=(), **more):
    return {"type": "object", "properties": dict(properties), **more}


def echo(**arguments):
    return arguments


ORDER = of(
    {
        "item-id": {"type": "string", "maxLength": 5},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "price": {"type": "number", "multipleOf": 0.5},
        "tree": {"$ref": "#"},
    },
    required=["item-id"],
    **{"$defs": {"line": of({"size": {"enum": ["S", "M"]}})}},
)


async def call(chat, made, arguments):
    result = await scripted((made.name, arguments), "Done.", tools=[made]).run(chat, "Go.", context="ada")
    return result.tools[0]


async def test_the_provider_gets_the_schema_as_it_was_given(ask, model):
    given = copy.deepcopy(ORDER)
    made = Tool(echo, parameters=given)
    given["required"].append("later")
    await ask(OpenAIChat, "Done.", tools=[made])
    assert model.requests[0]["tools"][0]["function"]["parameters"] == ORDER


async def test_the_function_gets_arguments_of_any_name(achat):
    arguments = {"item-id": "a", "lines": [{"size": "S"}], "self": 1, "func": 2**70, "": None}
    made = tool(parameters=ORDER)(echo)
    assert (await call(achat, made, arguments)).output == made(**arguments) == arguments


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "'item-id' is a required property"),
        ({"item-id": "x" * 5000}, "item-id: the value is too long (maxLength is 5)"),
        ({"item-id": 1, "lines": [{"size": "L"}]}, "'string'; lines.0.size: the value is not one of ['S', 'M']"),
        ({"item-id": "a", "note": 1}, "note: the value is not of type 'string', or note: the value is not of type 'n"),
        ("[1]", "must be a JSON object"),
        ('{"item-id": "a", "price": 1e999}', "JSON has no number inf"),
        ('{"item-id": "a", "price": 1' + "0" * 400 + "}", "A number is too large"),
        (r'{"item-id": "\ud800"}', "not valid JSON"),
        ('{"tree":' * 150 + "{}" + "}" * 150, "nested deeper than 64"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_invalid_arguments_abort_the_call_and_say_what_to_change(achat, arguments, words):
    activity = await call(achat, Tool(echo, parameters=ORDER), arguments)
    (aborted,) = await logged(achat, "ToolCallAborted")
    assert (activity.attempts, aborted["reason"]) == (0, "invalid_arguments")
    assert words in (await outputs(achat))[0]


async def test_the_model_sets_no_parameter_that_the_schema_does_not_name(achat):
    def look(query, context: ToolContext, admin=False, **more):
        return [query, context.context, admin, more]

    made = Tool(partial(look, tenant="a"), name="look", parameters=of({"query": {}}, required=["query"]))
    assert (await call(achat, made, {"query": 1, "x": 2})).output == [1, "ada", False, {"tenant": "a", "x": 2}]
    for name in ("context", "admin", "tenant"):
        activity = await call(achat, made, {"query": 1, name: True})
        assert activity.status == "aborted" and "there is no argument" in activity.output


async def test_a_function_without_kwargs_gets_only_what_it_takes(achat):
    schema = {"type": "object", "allOf": [{"$ref": "#/x/a"}], "anyOf": [of({"b": {}})], "x": {"a": of(required=["a"])}}
    made = Tool(lambda a, b=2: a + b, name="add", parameters=schema)
    assert (await call(achat, made, {"a": 1})).output == 3
    assert (await call(achat, made, {"a": 1, "c": 1})).status == "aborted"


async def test_a_schema_is_read_by_the_draft_that_it_names(achat):
    pair = {"items": [{"type": "string"}], "additionalItems": False}
    made = Tool(echo, parameters=of({"pair": pair}, **{"$schema": "http://json-schema.org/draft-07/schema#"}))
    assert [(await call(achat, made, {"pair": given})).status for given in (["a"], [1])] == ["ok", "aborted"]


async def test_a_client_is_given_only_valid_calls(achat):
    made = client_tool(parameters=ORDER)(echo)
    runner = scripted(("echo", {}), ("echo", {"item-id": "a"}), tools=[made], client_wait_seconds=0)
    assert [activity.status for activity in (await runner.run(achat, "Go.")).tools] == ["aborted", "waiting"]


def with_context(context: ToolContext, **arguments): ...


@pytest.mark.parametrize(
    ("function", "schema", "words"),
    [
        (echo, {}, '"type": "object"'),
        (echo, '{"type": "object"}', '"type": "object"'),
        (echo, {"type": "array"}, '"type": "object"'),
        (echo, of({"a": {"default": object()}}), "not usable JSON"),
        (echo, of({"a": {"type": "text"}}), "not valid at $.properties.a.type"),
        (echo, of({"a": {"pattern": "("}}), "not valid at $.properties.a.pattern"),
        (echo, of(**{"$schema": []}), "not valid"),
        (echo, of(**{"$schema": "http://json-schema.org/draft-03/schema#"}), "draft 4 or later"),
        (echo, of({"a": {"$ref": "#/$defs/none"}}), "which is not in it"),
        (echo, of({"a": {"$ref": "#/x"}}, x={"type": "text"}), "not valid"),
        (echo, of({"a": {"anyOf": [{"$ref": "#/properties/a"}]}}), "leads back to itself"),
        (lambda: 0, of({"a": {}}), "its function does not take"),
        (lambda a: 0, of({"a": {}}), "has no default"),
        (lambda: 0, of(additionalProperties=True), "must take **kwargs"),
        (lambda *a: 0, of(), "by name"),
        (with_context, of({"context": {}}), "the name of its ToolContext"),
    ],
)
def test_a_schema_that_cannot_work_is_refused_at_once(function, schema, words):
    with pytest.raises(ConfigurationError, match="tool order") as refusal:
        Tool(function, name="order", parameters=schema)
    assert words in str(refusal.value)


def test_a_reference_to_another_document_is_refused_and_not_fetched(tmp_path):
    asked = []

    async def app(scope, receive, send):
        if scope["type"] == "http":
            asked.append(scope["path"])
            await JSONResponse({})(scope, receive, send)

    (file := tmp_path / "a.json").write_text("{}")
    with serving(app) as url:
        for schema in (
            of({"a": {"$ref": url}}),
            of({"a": {"$dynamicRef": url}}),
            of({"a": {"$ref": file.as_uri()}}),
            of({"a": {"$ref": "a.json"}}, **{"$id": url + "/root.json"}),
            of({"a": {"$ref": "#/x"}}, x={"$ref": url}),
        ):
            with pytest.raises(ConfigurationError, match="Nothing is fetched"):
                Tool(echo, parameters=schema)
    assert asked == []
