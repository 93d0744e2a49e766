"""Judges that the providers wrote: their SDKs' schemas and validators, all offline."""

import json
from functools import cache

from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

import turnlog
from tests.formats.rules import assert_valid
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, GEMINI


def assert_accepted(format, messages, system=None):
    assert_valid(format, messages)
    assert_shaped(format, messages, system)


def assert_shaped(format, messages, system=None):
    if format == GEMINI:
        from google.genai.types import Content

        for content in messages + ([system] if system else []):
            Content.model_validate_json(json.dumps(content))
    elif format == BEDROCK:
        from botocore.validate import ParamValidator

        request = {"modelId": "any", "messages": messages} | ({"system": system} if system else {})
        report = ParamValidator().validate(turnlog.for_boto3(request), _converse())
        assert not report.has_errors(), report.generate_report()
    else:
        for message in messages:
            assert _fits(format, json.dumps(message)), message


def assert_mistral_accepts(messages):
    from mistral_common.protocol.instruct import validator
    from mistral_common.protocol.instruct.request import ChatCompletionRequest

    request = ChatCompletionRequest(model="any", messages=messages)  # refuses unknown fields
    for version in ("V3", "V5", "V13"):
        getattr(validator, f"MistralRequestValidator{version}")(validator.ValidationMode.serving).validate_request(
            request
        )


@cache
def _fits(format, text):
    return _validator(format).is_valid(json.loads(text))


@cache
def _validator(format):
    # The SDKs' types check lazily and ignore unknown keys, so their exported schemas are closed and used instead.
    if format == ANTHROPIC:
        from anthropic.types import MessageParam as Param
    elif format == CHAT:
        from openai.types.chat import ChatCompletionMessageParam as Param
    else:
        from openai.types.responses import ResponseInputItemParam as Param
    schema = TypeAdapter(list[Param]).json_schema()
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    return Draft202012Validator({"$defs": schema["$defs"], **schema["items"]})


@cache
def _converse():
    import botocore.session

    return botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
