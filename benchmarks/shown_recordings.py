"""Check that people are shown all of what providers accepted, and nothing that only a provider can read.

    python -m benchmarks.shown_recordings requests.jsonl.gz

Each line of the file is an object with a `format`, a `history` and the provider's `status`. Each history is
stored, and read with `messages()`. What must be shown is found by walking the JSON for the usual keys, with none of
turnlog's knowledge of the formats.
"""

from __future__ import annotations

import argparse
import gzip
import json
import re
from collections import Counter
from dataclasses import asdict

import turnlog

TEXT_KEYS = {"text", "content", "thinking", "reasoning", "reasoning_content", "refusal", "output", "cited_text"}
OPAQUE_KEY = re.compile("signature|encrypted|redactedContent|^bytes$|file_data|^data$", re.IGNORECASE)
OWN_JSON = {"input", "args", "arguments", "tools", "json", "response"}  # a tool's, whose keys mean nothing here
CALL_KEYS = {"toolUse", "functionCall", "function_call", "function", "executableCode", "toolCall"}
BASE64 = re.compile(r"[A-Za-z0-9+/_-]{200,}")
WEB_ADDRESS = re.compile(r"https?://\S+")


def walk(value, key="", holder=None, skip=()):
    """Yield every value inside JSON, with its key and the object that holds it."""
    yield key, value, holder
    if isinstance(value, dict):
        for name, inner in value.items():
            if name not in skip:
                yield from walk(inner, name, value, skip)
    elif isinstance(value, list):
        for inner in value:
            yield from walk(inner, "", holder, skip)


def is_call(key, value):
    kind = str(value.get("type")) if isinstance(value, dict) else ""
    return isinstance(value, dict) and (key in CALL_KEYS or kind.endswith(("tool_use", "_call")))


def check(history, parts, totals):
    """Count what the history holds, and yield what is wrong with the parts that show it."""
    shown = "\n".join(value for _, value, _ in walk([asdict(part) for part in parts]) if isinstance(value, str))
    calls = 0
    for key, value, holder in walk(history, skip=OWN_JSON):
        calls += is_call(key, value)
        if not isinstance(value, str) or not value:
            continue
        if key in TEXT_KEYS or (key == "data" and holder.get("type") == "text"):
            totals["texts"] += 1
            if value not in shown and json.dumps(value, ensure_ascii=False)[1:-1] not in shown:
                yield f"text not shown: {value[:60]!r}"
        elif (OPAQUE_KEY.search(key) or ";base64," in value) and not WEB_ADDRESS.match(value):
            totals["signatures and base64"] += 1
            if value[-40:] in shown:
                yield f"{key} shown as text"
    totals["calls"] += calls
    if calls != (found := sum(part.type == "tool_call" and part.arguments is not None for part in parts)):
        yield f"{found} of {calls} calls shown"
    if run := BASE64.search(WEB_ADDRESS.sub("", shown)):
        yield f"base64 shown as text: {run[0][:40]}"


def parts_of(chat, record):
    chat.append(record["history"], record["format"])
    parts = [part for message in chat.messages(limit=1000).messages for part in message.parts]
    for file in [*parts, *(file for part in parts if part.type == "tool_call" for file in part.files)]:
        if file.type == "file" and file.id is not None:
            assert len(chat.file(file.id)) == file.size
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", help="JSON lines, gzipped")
    totals, kinds, others = Counter(faults=0), Counter(), Counter()
    with gzip.open(parser.parse_args().recordings) as lines, turnlog.connect("sqlite:///:memory:") as store:
        for number, record in enumerate(map(json.loads, lines), 1):
            if record["status"] != 200:
                continue
            try:
                parts = parts_of(store.conversation(str(number)), record)
            except turnlog.TurnlogError as error:
                totals["faults"] += 1
                print(f"line {number} ({record['format']}): {error.detail}")
                continue
            totals["histories"] += 1
            kinds.update(part.type for part in parts)
            others.update(f"{record['format']} {part.kind}" for part in parts if part.type == "other")
            for fault in check(record["history"], parts, totals):
                totals["faults"] += 1
                print(f"line {number} ({record['format']}): {fault}")
    for title, counts in (("Checked", totals), ("Parts", kinds), ("Other parts", others)):
        print(f"{title}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items()))
    raise SystemExit(bool(totals["faults"]))


if __name__ == "__main__":
    main()
