"""The parts of an OpenAI Responses item. Any item but a message is itself one part."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from turnlog.domain.entries import Entry
from turnlog.formats import parts as p
from turnlog.formats.arguments import read_arguments
from turnlog.formats.base import readable
from turnlog.formats.json_values import (
    Json,
    JsonPath,
    are_typed,
    as_text,
    child,
    dicts,
    filled,
    legible,
    objects,
    string,
    type_of,
    without,
)
from turnlog.formats.openai_responses import kinds

_RESULTS = ("output", "outputs", "result", "results", "tools", "error")
_ABOUT_AN_ITEM = ("type", "id", "call_id", "status", "execution", "container_id", "created_by")


def read_parts(item: Json, entry: Entry | None) -> list[p.Part]:
    """`entry` is that of an output."""
    name = type_of(item)
    if kinds.is_message(item):
        return _blocks(item.get("content"), "content")
    if kind := kinds.output_kind(item):
        fields = p.keys_at((), id=kinds.output_id_field(kind, item), content="output")
        held = _blocks(item.get("output"), "output")
        return [p.ToolResult(value=item, fields=fields, entry=entry, said=_said(payload(item)), held=held)]
    if name == "reasoning":
        said = [block.get("text") for field in ("summary", "content") for block in dicts(item.get(field))]
        return [p.Reasoning(value=item, texts=[*dict.fromkeys(map(string, said))])]
    is_hosted = name.endswith(("_call", "_output")) or name.startswith(("mcp_", "program"))
    lost = p.hosted(name) if is_hosted else p.unknown(name or "item_reference")
    if kind := kinds.call_kind(item):
        return [_call(kind, item, lost)]
    return [p.Compaction(kind="hosted", value=item, lost=lost) if name == "compaction" else _hosted(item, lost)]


def payload(item: Json) -> Any:
    """Return what an output item says."""
    if kinds.NOTE in item:
        return item[kinds.NOTE]
    if "approve" in item:
        return {"approve": item["approve"], "reason": item.get("reason")}
    output = filled(item, "output").get("output", item.get("tools"))
    if item["type"] == "shell_call_output" and isinstance(output, list) and len(output) == 1:
        result = output[0] if isinstance(output[0], dict) else {}
        if not result.get("stderr") and child(result, "outcome").get("exit_code") == 0:
            return result.get("stdout")
        if not result.get("stdout") and child(result, "outcome").get("exit_code") == 1 and result.get("stderr"):
            return result["stderr"]
    return output


def _call(kind: kinds.Kind, item: Json, lost: p.Lost) -> p.ToolUse:
    fields = p.keys_at((), id=kinds.call_id_field(kind))
    if kind.name in ("function", "custom") and kind.arguments:
        fields |= p.keys_at((), name="name", arguments=kind.arguments)
    position = 0 if kind.portable and not kinds.runs_at_provider(item) else None
    return p.ToolUse(
        value=item, fields=fields, call=readable(kinds.read_call, kind, item), position=position, lost=lost
    )


def _said(output: Any) -> list[p.Part]:
    if are_typed(output) or _is_screenshot(output):
        return _blocks(output, "output")
    return [] if output is None else [p.Text(as_text(output))]


def _blocks(content: Any, field: str) -> list[p.Part]:
    if isinstance(content, str):
        return [p.text_at((field,), content)]
    if _is_screenshot(content):
        return [_part((field,), content)]
    # A shell's results have no type, and no note can stand among them.
    return [_part(path, block) for path, block in objects((field,), content) if "type" in block]


def _is_screenshot(output: Any) -> bool:
    return isinstance(output, dict) and type_of(output) == "computer_screenshot"


def _part(path: JsonPath, block: Json) -> p.Part:
    match name := type_of(block):
        case "input_text" | "output_text" | "text":
            notes = dicts(block.get("annotations"))
            sources = [p.Cited(n.get("title") or n.get("filename") or n.get("file_id"), n.get("url")) for n in notes]
            return p.text_at(path, block, sources=sources)
        case "refusal":
            return p.text_at(path, block, "refusal")
        case "input_image" | "computer_screenshot":
            file = p.file_at("image", path, block, ("image_url",), None, None, block.get("image_url"))
            file.portable = p.linked(file, "image/*") if name == "input_image" or len(path) == 1 else p.unknown(name)
        case "input_file":
            url = block.get("file_data") or block.get("file_url")
            file = p.file_at("document", path, block, ("file_data",), None, None, url)
            file.portable = p.linked(file, p.PDF)
        case "input_audio":
            file = p.file_at("audio", path, block, ("audio_url",), None, None, block.get("audio_url"))
            file.portable = p.unknown(name)
        case _:
            return p.Unknown(path=path, value=block, lost=p.unknown(block["type"]))
    file.filename, file.reference = block.get("filename"), block.get("file_id")
    if audio := child(block, "input_audio"):
        file.shown = [replace(file, data=string(audio.get("data")), media_type=f"audio/{audio.get('format', '*')}")]
    return file


def _hosted(item: Json, lost: p.Lost) -> p.Hosted:
    part, kind = p.Hosted(value=item, lost=lost), type_of(item)
    name = kind.removesuffix("_output").removesuffix("_call")
    if kind.endswith("_output"):
        part.result = p.HostedResult(item.get("call_id"), name, _result(item))
    elif kind.endswith("_call") or kind == "program":
        given = legible(without(item, (*_ABOUT_AN_ITEM, *_RESULTS)))
        arguments, name = given.get("arguments", given.get("action", given)), string(item.get("name")) or name
        if kind in ("tool_search_call", "program"):  # the output is an item of its own
            part.call = p.HostedCall(item.get("call_id"), name, arguments)
        else:
            part.call = p.HostedCall(item.get("call_id") or item.get("id"), name, arguments)
            failed = item.get("status") == "failed" or bool(item.get("error"))
            part.result = p.HostedResult(part.call.call_id, name, _result(item), failed)
    return part


def _result(item: Json) -> list[p.Part]:
    if type_of(item) == "image_generation_call" and (image := string(item.get("result"))):
        return [p.File(kind="image", data=image, media_type=f"image/{string(item.get('output_format')) or 'png'}")]
    return [p.Text(read_arguments(legible(item.get(field)) or None)) for field in _RESULTS]
