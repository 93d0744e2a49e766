import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.chat import CHAT, answer, calls, output, sendable, user
from tests.support.commands import save, turnlog

VALID = [user("Grüße 🌱"), calls("a"), output("a"), answer()]
BROKEN = [user(), calls("a", "b"), output("a", "paid"), user("Well?")]
RESPONSES = "openai-responses"


def ids_in(db, **options):
    with db.connect(**options) as store:
        return [info.id for info in store.conversations().conversations]


def test_import_repairs_on_the_way_in_and_keeps_the_original_on_record(db, tmp_path):
    body = {"model": "m", "messages": BROKEN, "seed": 2**70}
    files = [save(tmp_path / "good.jsonl", *VALID), save(tmp_path / "bad.json", body)]
    done = turnlog("import", *files, *db.arguments)
    assert (done.status, done.text) == (0, "Imported 2 conversations (1 repaired).\n")
    assert "2/2" in done.errors and "conversation 'bad': Repaired" in done.errors

    with db.connect() as store:
        assert sendable(store.conversation("good")) == VALID
        bad = store.conversation("bad")
        assert sendable(bad) == turnlog("repair", files[1]).lines[0]["messages"]
        record = bad.events()[0]
        assert (record.type, record.data["original"], record.data["source"]) == ("HistoryImported", body, str(files[1]))
        assert [finding["index"] for finding in record.data["findings"]] == [1]
    assert turnlog("verify", *db.arguments).status == 0


def test_running_it_again_writes_nothing_even_after_the_conversation_went_on(db, tmp_path):
    file = save(tmp_path / "c.json", BROKEN)
    turnlog("import", file, *db.arguments)
    with db.connect() as store:
        version = store.conversation("c").append([answer()], CHAT).version
        done = turnlog("import", file, *db.arguments)
        assert (done.status, done.text) == (0, "Imported 0 conversations (1 already there).\n")
        assert store.conversation("c").info().version == version


def test_another_history_under_a_taken_id_is_refused(sqlite_db, tmp_path):
    files = [save(tmp_path / "a" / "c.json", VALID), save(tmp_path / "b" / "c.json", BROKEN)]
    done = turnlog("import", *files, *sqlite_db.arguments)
    assert (done.status, done.text) == (1, "Imported 1 conversation (1 in conflict).\n")
    with sqlite_db.connect() as store:
        assert sendable(store.conversation("c")) == VALID


def test_a_history_longer_than_one_append_is_imported_whole(db, tmp_path):
    messages = [message for n in range(600) for message in (user(f"{n}"), calls("same"), output("same"), answer())]
    assert turnlog("import", save(tmp_path / "c.json", messages), *db.arguments).status == 0
    with db.connect() as store:
        assert [m["content"] for m in sendable(store.conversation("c"))] == [m["content"] for m in messages]


def test_ids_come_from_the_option_the_file_or_the_files_name(sqlite_db, tmp_path):
    def run(*arguments, **options):
        return turnlog("import", *arguments, *sqlite_db.arguments, **options)

    many = save(tmp_path / "logs" / "many.jsonl", {"messages": VALID}, {"session_id": 7, "messages": VALID}, VALID)
    save(tmp_path / "logs" / "june" / "one.json", VALID)
    assert run(tmp_path / "logs", "--prefix", "old/").status == 0
    assert run("-", "--id", "piped", "--tenant", "acme", stdin=json.dumps(VALID).encode()).status == 0
    assert "--id" in run("-", stdin=json.dumps(VALID).encode()).errors
    assert "several" in run(many, "--id", "x").errors
    assert ids_in(sqlite_db) == ["old/7", "old/june/one", "old/many-1", "old/many-3"]
    assert ids_in(sqlite_db, tenant="acme") == ["piped"]


def test_what_cannot_be_read_is_named_and_does_not_stop_the_rest(sqlite_db, tmp_path):
    (tmp_path / "a.json").write_text("[{")
    mixed = save(tmp_path / "b.jsonl", [user(), {"role": "wizard"}], VALID, {"id": "\0", "messages": VALID})
    done = turnlog("import", tmp_path / "a.json", tmp_path / "gone.json", mixed, *sqlite_db.arguments)
    assert (done.status, done.text) == (2, "Imported 1 conversation (4 unreadable).\n")
    assert "a.json: line 1" in done.errors and "Cannot read" in done.errors and "'b-1': line 1" in done.errors
    assert ids_in(sqlite_db) == ["b-2"]


def test_a_torn_last_line_is_reported_and_kept_on_record(sqlite_db, tmp_path):
    file = save(tmp_path / "c.jsonl", *VALID)
    file.write_text(file.read_text() + '{"role": "user", "content": "And th')
    assert "torn_line at line 5" in turnlog("import", file, *sqlite_db.arguments).errors
    with sqlite_db.connect() as store:
        assert store.conversation("c").events()[0].data["findings"][0]["text"].endswith("And th")


@pytest.mark.parametrize(
    ("format", "key", "system", "history"),
    [
        ("anthropic", "system", "Be brief.", {"messages": [user()]}),
        (
            "anthropic",
            "system",
            [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
            {"messages": [user()]},
        ),
        ("bedrock", "system", [{"text": "Be brief."}], {"messages": [user([{"text": "Hello."}])]}),
        (
            "gemini",
            "systemInstruction",
            {"parts": [{"text": "Be brief."}]},
            {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]},
        ),
        (RESPONSES, "instructions", "Be brief.", {"input": [user()]}),
    ],
)
def test_a_request_bodys_system_text_is_kept(sqlite_db, tmp_path, format, key, system, history):
    done = turnlog("import", save(tmp_path / "c.json", {key: system} | history), *sqlite_db.arguments)
    assert done.status == 0, done.errors
    (exported,) = turnlog("export", "c", *sqlite_db.arguments).lines
    (messages,) = history.values()
    assert exported["format"] == format
    if format == RESPONSES:
        assert exported["messages"] == [{"role": "system", "content": system}, *messages]
    else:
        assert (exported["system"], exported["messages"]) == (system, messages)


CALL = {"type": "function_call", "call_id": "c1", "name": "charge", "arguments": "{}"}
ITEMS = [user("Grüße"), CALL, {"type": "function_call_output", "call_id": "c1", "output": "paid"}]


@pytest.mark.parametrize("tables", [{}, {"sessions_table": "s", "messages_table": "m"}])
def test_an_agents_sdk_session_database_is_imported_while_it_is_open_and_is_not_changed(sqlite_db, tmp_path, tables):
    from agents import SQLiteSession

    file = tmp_path / "sessions #1?.db"
    with closing(SQLiteSession("good", file, **tables)) as good, closing(SQLiteSession("cut", file, **tables)) as cut:
        asyncio.run(good.add_items(ITEMS[:1]))
        asyncio.run(cut.add_items(ITEMS[:2]))
        asyncio.run(good.add_items(ITEMS[1:]))
        with closing(sqlite3.connect(file)) as raw, raw:
            raw.execute(f"INSERT INTO {good.messages_table} (session_id, message_data) VALUES ('cut', '{{\"ro')")
        done = turnlog("import", file, *sqlite_db.arguments)
        assert (done.status, done.text) == (0, "Imported 2 conversations (1 repaired).\n")
        assert "unreadable_row" in done.errors

    before = file.read_bytes()
    assert "2 already there" in turnlog("import", file, *sqlite_db.arguments).text
    assert file.read_bytes() == before
    with sqlite_db.connect() as store:
        assert store.conversation("good").transcript(RESPONSES).messages == ITEMS
        *kept, added = store.conversation("cut").transcript(RESPONSES).messages
        assert (kept, added["type"], added["call_id"]) == (ITEMS[:2], "function_call_output", "c1")


def test_each_branch_of_an_advanced_session_is_a_conversation_of_its_own(sqlite_db, tmp_path):
    from agents.extensions.memory import AdvancedSQLiteSession

    async def branch(session):
        await session.add_items([user("one"), answer("1"), user("two"), answer("2")])
        await session.create_branch_from_turn(2, "other")
        await session.add_items([user("three")])

    with closing(AdvancedSQLiteSession(session_id="s", db_path=tmp_path / "s.db", create_tables=True)) as session:
        asyncio.run(branch(session))
    assert turnlog("import", tmp_path / "s.db", *sqlite_db.arguments).status == 0
    exported = turnlog("export", *sqlite_db.arguments).lines
    assert {line["conversation_id"]: [message["content"] for message in line["messages"]] for line in exported} == {
        "s": ["one", "1", "two", "2"],
        "s/other": ["one", "1", "three"],
    }


def test_another_sqlite_file_is_refused_with_the_reason(sqlite_db, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as other:
        other.execute("CREATE TABLE orders (id)")
    done = turnlog("import", tmp_path / "shop.db", *sqlite_db.arguments)
    assert done.status == 2 and "no Agents SDK session database" in done.errors


def test_the_database_to_import_into_is_no_source(sqlite_db, tmp_path):
    sqlite_db.connect().close()
    done = turnlog("import", save(tmp_path / "c.json", VALID), tmp_path / "turnlog.db", *sqlite_db.arguments)
    assert done.status == 2 and "is the database to import into" in done.errors
