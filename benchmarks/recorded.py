"""Hold turnlog's rules against requests that real providers have answered.

    python -m benchmarks.recorded FILE

FILE has one JSON object a line, and may be gzipped. Each has the `history` that was sent, its `format`, the `host`
and `model`, and the `status` of the answer. A refused one also has the provider's `error`.
"""

from __future__ import annotations

import argparse
import gzip
import json
from collections import Counter
from pathlib import Path

import turnlog
from turnlog.formats.rejections.refusals import read_refusal

PROFILES_BY_HOST = {
    "api.mistral.ai": "mistral",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.cerebras.ai": "groq",
    "api.moonshot.ai": "kimi",
}
PROFILES_BY_MODEL = {
    "bedrock": {"claude": "claude", "llama": "llama", "pixtral": "llama"},
    "gemini": {"gemini-3": "gemini-3"},
}


def profile_of(record: dict) -> str | None:
    host, model, format = record["host"] or "", record["model"] or "", record["format"]
    if format.startswith("openai") and (host == "api.openai.com" or host.endswith(".openai.azure.com")):
        return "openai"
    if format == "openai-chat":
        return PROFILES_BY_HOST.get(host)
    return next((profile for word, profile in PROFILES_BY_MODEL.get(format, {}).items() if word in model), None)


def disagreement(store: turnlog.Store, name: str, record: dict) -> str | None:
    """Say how the doctor or the store finds fault with an accepted history."""
    history, format, profile = record["history"], record["format"], profile_of(record)
    try:
        report = turnlog.repair(history, format, profile=profile)
        if not report.ok or report.messages != history:
            first = next(finding for finding in report.findings if finding.action != "Left as it is.")
            return f"{first.code} at messages[{first.index}]: {first.detail} {first.action}"
        if history:
            chat = store.conversation(name)
            chat.append(history, format)
            if chat.transcript(format, profile=profile).messages != history:
                return "The stored history comes back changed."
    except turnlog.TurnlogError as error:
        return f"refused: {error}"
    return None


def remedy(store: turnlog.Store, name: str, record: dict) -> tuple[str, str]:
    """Repair a refused history from its error, as a list and in the store. Returns what came of it, and the details."""
    history, format, profile = record["history"], record["format"], profile_of(record)
    refusal = read_refusal(record["error"], record["status"])
    report = turnlog.repair(history, format, profile=profile, error=refusal)
    done = [f"messages[{found.index}]: {found.action}" for found in report.findings if found.code == "rejected"]
    chat = store.conversation(name)
    try:
        chat.append(history, format)
    except turnlog.InvalidRequest as error:
        stored = [f"The store does not take it at all: {error}"]
    else:
        result = chat.repair_rejection(refusal, format, profile=profile)
        if result.changed != bool(done):
            return "inconsistent", f"The store says: {result.detail}"
        stored = []
    outcome = "changed" if done else "too long" if refusal.is_about_length else "unchanged"
    return outcome, "\n    ".join([repr(refusal.message[:150]), *done, *stored])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    opener = gzip.open if path.suffix == ".gz" else open
    counts: Counter[str] = Counter()
    with opener(path, "rb") as lines, turnlog.connect("sqlite:///:memory:") as store:
        for number, line in enumerate(lines, 1):
            record = json.loads(line)
            where = f"line {number} ({record['host']}, {record['model']}, profile {profile_of(record)})"
            if record["status"] >= 300:
                result, details = remedy(store, str(number), record)
                counts[result] += 1
                print(f"REFUSED, {result}: {where}\n    {details}")
                continue
            counts["accepted"] += 1
            if fault := disagreement(store, str(number), record):
                counts["disagreements"] += 1
                print(f"ACCEPTED: {where}\n    {fault}")
    print(f"\n{counts['disagreements']} of {counts['accepted']} accepted requests are flagged or changed.")
    print(f"{counts['changed']} refused requests are changed from their error.")
    print(f"{counts['unchanged'] + counts['too long']} are not, of which {counts['too long']} were too long.")
    if counts["inconsistent"]:
        raise SystemExit(f"The list and the store disagree on {counts['inconsistent']} more.")


if __name__ == "__main__":
    main()
