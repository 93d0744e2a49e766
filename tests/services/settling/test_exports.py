"""What an export is taken to show, and what `turnlog settle --from` does with it."""

import io
import json
import uuid
import zipfile
from contextlib import closing

import pytest

from tests.console.scenes import Scene, on_one_database
from tests.support.chat import sendable
from tests.support.commands import turnlog as command
from turnlog.domain.errors import InvalidRequest, TooLarge
from turnlog.services.operations.base import Address
from turnlog.services.operations.settlements import compare_export
from turnlog.services.settling import export_text

STATEMENT = """Date,Name,Reference,Amount,Status
2026-03-01,"Müller, Jörg",{a},42.00,succeeded
2026-03-01,Ng,{b},7.50,declined
"""


@pytest.fixture
def scene(db):
    scene = Scene(db.open_engine())
    with closing(scene.store):
        yield scene


@pytest.fixture
def keys(scene):
    return {id: scene.doubt(id).call("c1").idempotency_key for id in "abc"}


@pytest.fixture
def evidence(scene, keys):
    def evidence(export):
        data = export.format(**keys).encode() if isinstance(export, str) else export
        found = compare_export(scene.backend, Address(), export=data)
        return {match.conversation_id: match.evidence for match in found.calls if match.evidence != "missing"}

    return evidence


@pytest.fixture
def settle(db):
    return lambda text, *options: command("settle", "--from", "-", *options, *db.arguments, stdin=text.encode())


def settled(scene):
    return {call.conversation_id: call.settled for call in scene.store.calls().calls if call.settled}


@on_one_database
def test_every_way_of_saving_a_statement_shows_the_same(keys, evidence):
    text = STATEMENT.format(**keys)
    rows = [line.replace('"Müller, Jörg"', "Müller").split(",") for line in text.splitlines()]
    saved = [text.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252", "mac-roman", "cp850")]
    saved += [("\ufeff" + text).encode("utf-16-be"), text.upper().encode(), text.rstrip().encode()]
    saved += [text.replace("\n", end).encode() for end in ("\r\n", "\r", "\n\n")]
    saved += [("sep=;\nStatement\n\n" + "\n".join(map(between.join, rows))).encode() for between in (";", "\t", "  ")]
    for cell in ('="{}"', "'{}", " {}\u00a0"):
        saved.append(STATEMENT.format(**{id: cell.format(key) for id, key in keys.items()}).encode())
    saved.append(STATEMENT.format(**{id: uuid.UUID(key) for id, key in keys.items()}).encode())
    saved.append("\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]).encode())

    for export in saved:
        assert evidence(export) == {"a": "succeeded", "b": "failed"}, export


@on_one_database
def test_what_could_mislead_is_set_apart(keys, evidence):
    a = keys["a"]
    cases = {
        "{a},42.00\n{a},-42.00\n": "several",
        "{a},42.00\n{a},42.00\n": "several",
        "{a},declined\n{a},declined\n": "failed",
        "{a},42.00\n{a},cancelled\n": "several",
        "{a},declined\n{a},paid\n": "several",
        "{a},Failed,The bank returned the decline code 51.\n": "failed",
        "{a},42.00,returned\n": "unclear",
        '{{"key": "{a}", "status": "succeeded", "failure_code": null}}': "succeeded",
        '{{"key": "{a}", "captured_at": null, "failure_code": "51"}}': "failed",
        "{a},42.00,refund\n": "unclear",
        "{a},pending\n": "unclear",
        "{a},paid,failed\n": "unclear",
        "{a},not paid\n": "failed",
        "{a},card_declined\n": "failed",
        "{a};Abgelehnt\n": "failed",
        "{a},Declined: 0 funds left\n": "failed",
        '{{"key": "{a}", "paid": false, "refunded": false, "error": null}}': "failed",
        '{{"key": "{a}", "paid": true, "refunded": false, "amount_refunded": 0}}': "succeeded",
        "{a},42.00,Paidagogos Ltd\n": "plain",
        "{a}\n{a}\n": "plain",
        "{a},reverses {b}\n": "shared",
        "{a}, {b}": "plain",
        "{a},requires_action\n{b},succeeded\n{c},succeeded\n": "silent",
        '[{{\n "key": "{a}",\n "status": "failed"\n}}, {{\n "key": "{b}",\n "status": "succeeded"\n}}]': "silent",
        '{a},42.00,"two\nlines",declined\n{b},7.00,one line,succeeded\n': "silent",
        '{a},42.00,"two\nlines",declined\n{b},7.00,one line,declined\n{c},1.00,,\n': "silent",
        "{a},42.00\n" + "0f" * 16 + ",declined\n": "plain",
    }
    cases |= {f"{text},42.00\n": "inexact" for text in (f"{a}ff", f"00{a}", f"x{a}", f"re_{a}", f"{a}-2", f"{a}:1")}
    cases |= {f"{text},42.00\n": "inexact" for text in (a[:18], a[2:], f"{a[:16]}\n{a[16:]}", a[:15] + "x" + a[16:])}

    assert {export: evidence(export)["a"] for export in cases} == cases


@on_one_database
def test_a_refund_is_no_bad_news_for_a_tool_that_refunds(scene, evidence):
    key = scene.doubt("r", name="refund_order").call("c1").idempotency_key

    assert [evidence(f"{key},refund,{word}\n")["r"] for word in ("succeeded", "refused")] == ["succeeded", "failed"]


@on_one_database
def test_a_key_that_a_spreadsheet_would_round_is_never_called_missing(keys, evidence, monkeypatch):
    assert export_text.looks_like_a_number("1" * 32) and export_text.looks_like_a_number("1" * 29 + "e12")
    assert not export_text.looks_like_a_number("1f" * 16)
    monkeypatch.setattr(export_text, "looks_like_a_number", keys["b"].__eq__)

    assert evidence("{a},42.00\n1.23457E+31,7.50\n") == {"a": "plain", "b": "inexact"}


@on_one_database
def test_a_file_that_ends_in_mid_line_is_refused_or_its_last_line_is_set_apart(keys, evidence):
    text = "{c},1.00,succeeded\n{b},2.00,succeeded\n{a},3.00,declined\n".format(**keys)

    for end in range(text.index(keys["a"]) + 1, text.index("declined") + len("declin")):
        try:
            assert evidence(text[:end])["a"] == "silent"
        except InvalidRequest as error:
            assert "cut short in line 3" in error.detail
    with pytest.raises(InvalidRequest, match="cut short in line 2"):
        evidence("{a}\n" + keys["b"][:3])


@on_one_database
def test_a_file_with_no_text_or_no_key_of_this_tenant_says_so(scene, keys, evidence, monkeypatch):
    text, workbook = STATEMENT.format(**keys), io.BytesIO()
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", text)
    theirs = Scene(scene.engine, "other").doubt("a").call("c1").idempotency_key
    cases = {
        workbook.getvalue(): "not text but (ZIP|XLSX). Save it as CSV",
        b"%PDF-1.7\n" + text.encode(): "not text but PDF",
        text.encode("utf-16")[:-1]: "not text, or is damaged",
        b"": "holds no idempotency key",
        b"Date,Reference\n2026-03-01,1.23457E+31\n": "holds no idempotency key",
        theirs.encode(): "No key in the export belongs to a call of the tenant default",
    }
    for export, message in cases.items():
        with pytest.raises(InvalidRequest, match=message):
            evidence(export)

    monkeypatch.setattr(export_text, "MOST_KEYS", 1)
    with pytest.raises(TooLarge, match="more than 1 keys"):
        evidence(STATEMENT)
    with pytest.raises(TooLarge, match="more than 500,000 lines"):
        evidence(b"\n" * (export_text.MOST_LINES + 1))
    with pytest.raises(TooLarge, match="larger than 16 MiB"):
        evidence(b" " * (export_text.MOST_BYTES + 1))


def test_the_shell_settles_what_a_file_supports_after_a_dry_run_and_keeps_none_of_its_lines(scene, keys, settle):
    text = STATEMENT.format(**keys)

    dry = settle(text, "--ran", "--dry-run")
    assert "1 call would be settled as ran. Nothing was written." in dry.text and settled(scene) == {}

    done = settle(text, "--ran", "--actor", "ana")
    assert (dry.status, done.status, settled(scene)) == (1, 1, {"a": "ran"})
    assert f"{keys['b']}  LEFT: The line speaks of a failure." in done.text and "not in the file: 1" in done.text

    rest = settle(text, "--not-run")
    assert (rest.status, settled(scene)) == (0, {"a": "ran", "b": "not_run"}) and "Already on record: 1" in rest.text
    chat = scene.store.conversation("a")
    last = chat.events()[-1].data
    assert last["actor"] == "ana" and last["note"].startswith("From the export with SHA-256")
    assert "did run" in str(sendable(chat)) and not any(word in str(chat.events()) for word in ("Müller", "succeeded"))


@on_one_database
def test_the_shell_never_overrules_the_record_and_a_second_run_changes_nothing(scene, keys, settle):
    scene.store.conversation("b").settle("c1", ran=False)
    still_open, answered = scene.hang("open"), scene.hang("answered")
    answered.record_output("c1", "Charged.")
    theirs = Scene(scene.engine, "other").doubt("a")
    text = "\n".join(
        [keys["a"], keys["b"], *(one.call("c1").idempotency_key for one in (still_open, answered, theirs))]
    )

    first, second = settle(text, "--ran"), settle(text, "--ran")

    assert settled(scene) == {"a": "ran", "b": "not_run"} and theirs.call("c1").settled is None
    assert "LEFT: It is on record as not_run." in first.text and "LEFT: The call is still open" in first.text
    assert "Keys of no call of this tenant: 1" in first.text and "0 calls settled" in second.text
    assert "LEFT: It is on record as not_run." in settle(f"{keys['b']},paid\n" * 2, "--ran").text
    assert "LEFT: It is on record as ran." in settle(keys["a"], "--not-run").text


@on_one_database
def test_a_file_of_declines_settles_those_in_doubt_and_passes_over_those_that_the_tools_reported(scene, keys, settle):
    answered, late = scene.hang("answered"), scene.doubt("late")
    for chat in (answered, late):
        chat.record_output("c1", "Declined.")
    listed = [keys["a"], keys["a"], keys["b"], *(chat.call("c1").idempotency_key for chat in (answered, late))]

    done = settle("".join(f"{key},42.00,declined\n" for key in listed), "--not-run")

    assert (done.status, settled(scene)) == (0, {"a": "not_run", "b": "not_run", "late": "ran"})
    assert "Already on record: 2" in done.text and "turnlog settle" not in done.text


@on_one_database
def test_each_call_that_is_left_can_be_settled_as_the_shell_says(scene, keys, settle, db):
    paid, denied = scene.hang("paid"), scene.hang("denied", waiting=["c1"])
    paid.report_attempt("c1", effect="charged")
    paid.abort("c1", "hanging")
    denied.abort("c1", "denied")
    paid_key, denied_key = (chat.call("c1").idempotency_key for chat in (paid, denied))

    done = settle(f"{paid_key},declined\n{keys['a']},pending\n", "--not-run")

    assert settled(scene) == {} and "LEFT: Its tool reported an effect." in done.text
    assert "turnlog settle CONVERSATION CALL" in done.text
    for _, id, call, *_ in (line.split() for line in done.text.splitlines() if "LEFT" in line):
        assert command("settle", id, call, "--not-run", *db.arguments).status == 0
    assert settled(scene) == {"a": "not_run", "paid": "not_run"}
    assert "aborted as not_run. Only its tool's output" in settle(denied_key, "--ran").text


@on_one_database
def test_a_damaged_call_does_not_keep_the_others_from_being_settled(scene, keys, settle, db):
    db.sql("UPDATE turnlog_calls SET rest = x'00' WHERE conversation = 'b'")

    assert "1 call settled" in settle(f"{keys['a']}\n{keys['b']}\n", "--ran").text


@on_one_database
def test_the_shell_refuses_options_that_do_not_go_together(scene, keys, settle, db, tmp_path):
    for wrong in ([], ["--ran", "a"], ["--ran", "--output", "x"], ["--ran", "--correct"]):
        assert settle(keys["a"], *wrong).status == 2
    for wrong in (["a", "c1", "--dry-run"], ["a"], ["--from", tmp_path / "absent.csv"]):
        assert command("settle", "--ran", *wrong, *db.arguments).status == 2
    assert settled(scene) == {}
