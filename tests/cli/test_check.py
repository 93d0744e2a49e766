import json
import re
import subprocess
import sys

import pytest

from tests.support.chat import answer, assert_sendable, calls, output, user
from tests.support.commands import save, turnlog
from turnlog.doctor.shapes import SHAPES
from turnlog.formats import FORMATS

VALID = [user("Grüße 🌱"), calls("a"), output("a"), answer()]
BROKEN = [user("Grüße 🌱"), calls("a", "b"), output("a", "paid"), user("Well?")]


def test_a_sendable_history_exits_0(tmp_path):
    done = turnlog("check", file := save(tmp_path / "h.json", VALID))
    assert done == (0, f"{file}: sendable (4 messages; openai-chat).\n".encode(), "")


def test_a_fault_exits_1_and_is_given_with_its_line(tmp_path):
    file = save(tmp_path / "h.jsonl", *BROKEN)
    done = turnlog("check", file)
    assert done.status == 1
    assert done.text.startswith(f"{file}:2: error ") and "not sendable, 1 error" in done.text

    done = turnlog("check", file, "--json")
    (report,) = done.lines
    (finding,) = report.pop("findings")
    assert (done.status, report) == (1, {"ok": False, "format": "openai-chat", "conversations": 1})
    assert list(finding) == ["code", "severity", "line", "index", "block", "detail", "action", "conversation"]
    assert (finding["severity"], finding["line"], finding["index"]) == ("error", 2, 1)


def test_a_warning_is_shown_and_leaves_the_status_0(tmp_path):
    contents = [
        {"role": "user", "parts": [{"text": "Count."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "count", "args": {}}}]},  # no thought signature
        {"role": "user", "parts": [{"functionResponse": {"name": "count", "response": {"n": 1}}}]},
    ]
    done = turnlog("check", save(tmp_path / "h.json", {"contents": contents}))
    assert done.status == 0 and ": warning " in done.text and "sendable, 1 warning (3 messages; gemini)" in done.text


def test_a_profile_holds_a_history_to_a_stricter_provider(tmp_path):
    file = save(tmp_path / "h.json", [*VALID, user()])
    assert turnlog("check", file, "--profile", "mistral").status == 1
    repaired = turnlog("repair", file, "--profile", "mistral").data
    assert turnlog("check", "--profile", "mistral", stdin=repaired).status == 0


@pytest.mark.parametrize("command", ["check", "repair"])
@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        (None, [], "Cannot read"),
        ('[\n{"role": "user",, }]', [], "h.json: line 2, column 17: not JSON"),
        ('{"role": "user", "content": "a"}\n\n{"role": "wizard"}', ["--format", "openai-chat"], "h.json: line 3: "),
        (json.dumps([calls("a"), {"role": "model", "parts": [{"text": "a"}]}]), [], "--format"),
        ('{"name": "some other file"}', [], "h.json: line 1: "),
        ("[1, 2]", [], "h.json: line 1: "),
        ("[]", ["--profile", "mixtral"], "turnlog: There is no profile 'mixtral'"),
        ("[]", ["--format", "openai"], "There is no format 'openai'"),
    ],
)
def test_an_unreadable_or_ambiguous_file_exits_2_with_one_line(tmp_path, command, text, options, complaint):
    if text is not None:
        (tmp_path / "h.json").write_text(text)
    done = turnlog(command, tmp_path / "h.json", *options)
    assert (done.status, done.data, done.errors.count("\n")) == (2, b"", 1)
    assert complaint in done.errors


def test_repair_writes_the_history_to_stdout_and_the_report_to_stderr(tmp_path):
    file = save(tmp_path / "h.json", {"model": "m", "messages": BROKEN, "seed": 2**70})
    before = file.read_bytes()
    done = turnlog("repair", file)
    (body,) = done.lines
    assert_sendable(body["messages"])
    assert [message for message in body["messages"] if message.get("tool_call_id") != "b"] == BROKEN
    assert (done.status, list(body), body["seed"]) == (0, ["model", "messages", "seed"], 2**70)
    assert f"{file}:1: error " in done.errors and "repaired, 1 error" in done.errors
    assert file.read_bytes() == before
    assert turnlog("repair", "-", stdin=done.data).data == done.data


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_repair_keeps_a_windows_files_encoding_and_layout(tmp_path, encoding):
    def saved(messages):
        return json.dumps(messages, indent=4, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)

    assert turnlog("repair", stdin=saved(VALID)).data == saved(VALID)
    assert turnlog("repair", "-o", tmp_path / "out.json", stdin=saved(BROKEN))[:2] == (0, b"")
    written = (tmp_path / "out.json").read_bytes()
    assert_sendable(json.loads(written))
    assert written == saved(json.loads(written))


def test_in_a_file_of_conversations_only_the_broken_one_changes(tmp_path):
    anthropic = [
        user(),
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "Hi."}],
        },
    ]
    file = save(tmp_path / "h.jsonl", {"messages": VALID}, {"id": "t-2", "messages": BROKEN}, {"messages": anthropic})
    checked = turnlog("check", file).text
    assert f"{file}:2: " in checked and "of conversation 't-2'" in checked and "openai-chat, anthropic" in checked
    before, after = file.read_bytes().splitlines(), turnlog("repair", file).data.splitlines()
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True]


def test_a_torn_last_line_is_a_fault_and_repair_in_place_prints_what_it_takes_out(tmp_path):
    file = save(tmp_path / "h.jsonl", *VALID)
    whole = file.read_text()
    file.write_text(whole + '{"role": "user", "content": "And th')
    done = turnlog("check", file)
    assert done.status == 1 and f"{file}:5: error torn_line" in done.text
    done = turnlog("repair", file, "-o", file)
    assert (done.status, file.read_text()) == (0, whole)
    assert '"content": "And th' in done.errors


def test_a_report_does_not_let_a_file_drive_the_terminal(tmp_path):
    file = save(tmp_path / "\x1b[2J.json", [user(), calls("\x1b[2J\x9b", name="\x1b]0;x\x07"), user()])
    for done in (turnlog("check", file), turnlog("check", file, "--json"), turnlog("repair", file)):
        assert (done.text + done.errors).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://user:secret@host/db",
        "postgresql+psycopg://user:secret@host/db",
        "jdbc:postgresql://host/db?password=secret",
        "host=db user=me password=secret",
        "user:secret@host/db",
    ],
)
@pytest.mark.parametrize(
    "words", [["import"], ["import", "-"], ["check"], ["repair"], ["repair", "-o"], ["export", "-o"]]
)
def test_an_address_in_place_of_a_file_gets_a_hint_and_is_not_repeated(words, address):
    done = turnlog(*words, address)
    assert (done.status, done.data) == (2, b"") and "--db" in done.errors and "secret" not in done.errors


def test_export_does_not_repeat_an_address_either():
    done = turnlog("export", "postgresql://user:secret@host/db")
    assert done.status == 2 and "--db" in done.errors and "secret" not in done.errors


@pytest.mark.parametrize("options", [[], ["--json"], ["--format", "anthropic"], ["--profile", "mistral", "--json"]])
def test_each_option_has_a_variable(tmp_path, monkeypatch, options):
    file = save(tmp_path / "h.json", BROKEN)
    with_flags = turnlog("check", *options, file)
    for name, value in zip(options[::2], [*options[1::2], "1"], strict=False):
        monkeypatch.setenv(f"TURNLOG_{name[2:].upper()}", value)
    assert with_flags == turnlog("check", file)


@pytest.mark.parametrize("words", [["--format"], ["--jsn"], ["-", "-"]])
def test_a_mistake_on_the_command_line_gets_the_usage(words):
    done = turnlog("check", *words, stdin=b"[]")
    assert (done.status, done.data) == (2, b"") and done.errors


def test_check_ends_quietly_when_its_reader_has_gone(tmp_path):
    file = save(tmp_path / "h.json", BROKEN * 2000)
    command = [sys.executable, "-m", "turnlog", "check", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_bedrocks_system_text_becomes_a_list_of_blocks():
    body = {"system": "Be brief.", "messages": [{"role": "user", "content": [{"text": "Hi."}]}]}
    assert turnlog("repair", stdin=json.dumps(body).encode()).lines == [body | {"system": [{"text": "Be brief."}]}]


def test_the_help_names_every_format_and_profile():
    words = set(re.findall(r"[\w-]+", turnlog("check", "--help").text))
    assert {name for format in FORMATS.values() for name in (format.name, *format.profiles)} | set(SHAPES) <= words


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("body", "fault", "mend", "code"),
    [
        (lambda s: {"system": s, "messages": [user()]}, "Cut \ud83c", "Cut \ufffd", "lone_surrogate"),
        (lambda s: {"input": "Hi.", "instructions": s}, "Cut \ud83c", "Cut \ufffd", "lone_surrogate"),
        (lambda s: {"contents": [], "config": {"system_instruction": s}}, ["\ud83c"], ["\ufffd"], "lone_surrogate"),
        (
            lambda s: {"messages": [{"role": "user", "content": [{"text": "Hi."}]}], "system": s},
            [{"text": " "}, {"text": "Be brief."}],
            [{"text": "Be brief."}],
            "empty_block",
        ),
    ],
)
def test_a_bodys_system_text_is_checked_and_mended_where_it_stands(body, fault, mend, code, indent):
    given = json.dumps(body(fault), indent=indent).encode()
    done = turnlog("check", "--json", stdin=given)
    assert (done.status, [(f["code"], f["index"]) for f in done.lines[0]["findings"]]) == (1, [(code, None)])
    assert turnlog("repair", stdin=given).text == json.dumps(body(mend), indent=indent, ensure_ascii=False)
