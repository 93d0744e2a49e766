import pytest

from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.commands import turnlog
from turnlog.cli.narrator import Narrator
from turnlog.domain.commands import TakeUp
from turnlog.domain.results import Event
from turnlog.domain.times import to_datetime


def show(db, *arguments, id="c"):
    done = turnlog("show", id, *db.arguments, *arguments)
    assert done.status == 0, done.errors
    return done.text


def test_the_timeline_tells_of_messages_calls_repairs_and_late_outputs(db, clock):
    with db.connect(clock=clock) as store:
        chat = store.conversation("c")
        chat.append([user("Refund it."), calls("a", "b", arguments='{"order":7}'), output("a", "paid")], CHAT)
        clock.advance(601)
        chat.repair()
        chat.record_output("b", "paid late")
        chat.append([answer("All done.")], CHAT)

    assert show(db).splitlines() == [
        "c: 8 events",
        "",
        "2027-01-15 UTC",
        "1  08:00:00  user     Refund it.",
        "2  08:00:00  model    asks for 2 tools",
        '3  08:00:00  call     charge [a] {"order":7}',
        '4  08:00:00  call     charge [b] {"order":7}',
        "5  08:00:00  output   charge [a] paid",
        "6  08:10:01  aborted  charge [b] as hanging (scope stale, by app): the tool may have run",
        "7  08:10:01  late     charge [b] paid late",
        "8  08:10:01  model    All done.",
        "",
        "The transcript is sendable.",
    ]
    assert [line[0] for line in show(db, "--last", "2").splitlines()[3:-2]] == ["7", "8"]


def test_it_ends_with_the_live_turn_and_what_the_transcript_waits_for(sqlite_db):
    with sqlite_db.connect() as store, store.conversation("c").turn(lease_seconds=600) as turn:
        (call,) = turn.append([user(), calls("a")], CHAT).open_calls
        turn.start("a")
        shown = show(sqlite_db)
    assert f"{turn.id} is live" in shown
    assert "charge [a] has been running for" in shown and call.key in shown
    assert shown.endswith("The transcript waits for 1 open call.\n")


@pytest.mark.parametrize("environment", [{}, {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "200"}])
def test_users_text_is_neither_markup_nor_a_control_code(sqlite_db, monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    text = "[bold red]x[/] [/nope] :smile: \x1b]0;title\x07 \x9b2J \u202e \ud800 \r!\n2  08:00:00  aborted  forged"
    with sqlite_db.connect() as store:
        store.conversation("[/c]").append([user(text), calls("[/a]", name="[/b]", arguments='"\x1b[2J"')], CHAT)
    shown = show(sqlite_db, id="[/c]")
    assert r"[bold red]x[/] [/nope] :smile: \x1b]0;title\x07 \x9b2J \u202e \ud800 \r!" in shown
    assert r'[/b] [[/a]] "\x1b[2J"' in shown
    assert "\n" + " " * 22 + "2  08:00:00  aborted  forged" in shown
    assert not set("\x07\x9b\u202e\r") & set(shown) and "\x1b]" not in shown and "\x1b[2J" not in shown


def test_a_long_text_is_shortened_unless_it_is_asked_for_in_full(sqlite_db):
    with sqlite_db.connect() as store:
        store.conversation("c").append([user("x" * 1400)], CHAT)
    assert "and 1,000 more characters" in show(sqlite_db)
    assert "x" * 1400 in show(sqlite_db, "--full")


def test_an_event_type_without_words_of_its_own_shows_its_fields():
    event = Event(1, "BudgetRaised", to_datetime(0), {"by": "ops", "limits": {"steps": 9}, "note": None, "key": []})
    assert Narrator().tell(event).text == 'BudgetRaised by=ops limits={"steps": 9}'


def test_a_stored_event_from_a_newer_version_does_not_hide_the_others(sqlite_db):
    with sqlite_db.connect() as store:
        store.conversation("c").append([user("one"), user("two")], CHAT)
    sqlite_db.sql("UPDATE turnlog_events SET topic = 'Invented.1' WHERE version = 1")
    shown = show(sqlite_db)
    assert "Invented.1" in shown and "user     two" in shown


def test_reasoning_files_and_hosted_calls_are_shown_and_their_base64_is_not(sqlite_db):
    pdf = {"type": "document", "title": "bill.pdf", "source": {"type": "base64", "media_type": "application/pdf"}}
    pdf["source"]["data"] = "JVBERi0x"
    blocks = [
        {"type": "thinking", "thinking": "Look it up.", "signature": "SIGNED"},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "vat"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u", "encrypted_content": "KEY"}]},
        {"type": "tool_use", "id": "a", "name": "charge", "input": {"n": 1}},
    ]
    with sqlite_db.connect() as store:
        history = [{"role": "user", "content": [pdf]}, {"role": "assistant", "content": blocks}]
        store.conversation("c").append(history, "anthropic")
    assert [line[13:].strip() for line in show(sqlite_db).splitlines()[3:8]] == [
        "user     [file: bill.pdf, application/pdf, 6 bytes]",
        "model    [reasoning] Look it up.",
        '[call: web_search] {"query":"vat"}',
        '[{"url":"u"}]',
        'call     charge [a] {"n":1}',
    ]


def test_messages_off_the_live_branch_are_marked(sqlite_db):
    with sqlite_db.connect() as store:
        chat = store.conversation("c")
        chat.rewind_before(chat.append([user("Q"), answer("A")], CHAT).message_ids[1])
        chat.append([answer("B")], CHAT)
    rows = [line[22:] for line in show(sqlite_db).splitlines()[3:7]]
    assert rows == ["Q", "[rewound] A", "app rewound to event 1", "B"]


def test_another_tenants_conversation_is_unknown(sqlite_db):
    with sqlite_db.connect(tenant="acme") as store:
        store.conversation("c").append([user("ours")], CHAT)
    assert "ours" in show(sqlite_db, "--tenant", "acme")
    assert "There is no conversation 'c'" in turnlog("show", "c", *sqlite_db.arguments).errors


def test_a_mistyped_database_is_one_line_and_is_not_created(tmp_path):
    done = turnlog("show", "c", "--db", f"sqlite:///{tmp_path}/typo.db")
    assert (done.status, done.errors.count("\n")) == (2, 1)
    assert "no SQLite file" in done.errors and not list(tmp_path.iterdir())


def test_input_is_shown_as_waiting_until_it_leaves_the_inbox(sqlite_db):
    with sqlite_db.connect() as store:
        chat = store.conversation("c")
        taken, withdrawn, _ = (chat.send([user(text)], CHAT, agent="support").id for text in ("One.", "Two.", "Three."))
        chat.withdraw(withdrawn)
        turn = chat._take_up(TakeUp(agent="support"))
        (call,) = turn.append([calls("a")], CHAT, waiting=["a"]).open_calls
        chat.approve(call.key)
        turn.leave()
        chat._take_up(TakeUp(agent="support")).give_up("No credit.")
    text = show(sqlite_db)
    for said in (
        f"sent     {taken} by app is queued for the agent support",
        "queued   One.",
        "queued   Two.",
        "waiting  Three.",
        f"inbox    {withdrawn} was withdrawn by app",
        f"for the agent support with a lease of 30 s, taking up {taken}",
        "approved charge [a] by app",
        f"{turn.id} was handed over by app",
        "given up support has no answer after 1 turn: No credit.",
        "\nwaiting  1 input in the inbox\n",
    ):
        assert said in text
