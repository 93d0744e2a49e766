"""One person's export: what it holds, what it leaves out, and that it comes back."""

import base64
import json
import random
import re
from datetime import UTC, datetime
from html.parser import HTMLParser
from unittest.mock import ANY

import pytest

import turnlog
from tests.conftest import Db
from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.commands import turnlog as command
from tests.support.workers import AGENT, call_child
from turnlog.services.operations import exports
from turnlog.services.operations.base import Address
from turnlog.storage.queries import owners

PHOTO = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(15_000)
PHOTO_URL = "data:image/png;base64," + base64.b64encode(PHOTO).decode()


@pytest.fixture
def store(db, clock):
    with db.connect(clock=clock) as opened:
        yield opened


@pytest.fixture
def small_pages(monkeypatch):
    for name in ("PAGE_BYTES", "_WRITTEN_AT_ONCE", "_CHECKED_AT_ONCE"):
        monkeypatch.setattr(exports, name, 1)
    monkeypatch.setattr(owners, "_AT_ONCE", 2)


@pytest.fixture
def restored(tmp_path, clock):
    """Import a file into a new database, check that it gives the same events back, and open that."""

    def restore(data):
        target = Db(f"sqlite:///{tmp_path}/restored.db")
        done = command("import", "-", *target.arguments, stdin=data)
        assert done.status == 0, done.errors
        assert command("verify", *target.arguments).status == 0
        back = command("export", "--events", *target.arguments).lines
        assert [line for line in events_in(data) if line not in back] == []
        return target.connect(clock=clock)

    return restore


def events_in(data):
    lines = [json.loads(line) for line in data.splitlines() if line.startswith(b"{")]
    return [{**line, "last_version": ANY} for line in lines if line["version"]]


def exported(store, owner="ann", **options):
    return b"".join(store.export(owner=owner, **options))


def ids_in(data):
    return [line["conversation_id"] for line in events_in(data) if line["version"] == 1]


def started(store, id, text="Hello.", **details):
    chat = store.conversation(id)
    chat.update(**details)
    chat.append([user(text)], CHAT)
    return chat


def forked(source, id, text, **details):
    fork = source.fork(id)
    fork.update(**details)
    fork.append([user(text)], CHAT)
    return fork


def names(store):
    return {info.id for info in store.conversations().conversations}


def texts(chat):
    return [message.text for message in chat.messages().messages]


class Page(HTMLParser):
    """What a browser makes of the file."""

    def __init__(self, data):
        super().__init__()
        self.text, self.tags, self.links, self._tag = "", set(), [], ""
        self.feed(data.decode())

    def handle_starttag(self, tag, attributes):
        self._tag = tag
        self.tags.add(tag)
        self.links += [dict(attributes)] if tag == "a" else []
        assert tag != "script" or attributes == [("type", "application/json")]

    def handle_data(self, data):
        self.text += "" if self._tag in ("script", "style") else data


def test_all_of_a_conversation_is_shown_and_comes_back_as_it_is_stored(store, db, restored):
    chat = store.conversation("chat")
    chat.update(owner="ann", title="Late order", metadata={"plan": "pro"})
    photo = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PHOTO_URL}}]}
    *_, first = chat.append([photo, answer("First try.")], CHAT).message_ids
    chat.annotate(first, {"rating": "unhelpful"})
    chat.rewind_before(first)
    with chat.turn(claims=True) as turn:
        turn.append([calls("a")], CHAT)
        turn.start("a")
        call_child(store, turn, "a", "chat/a").append([user("Look it up.")], CHAT)
        turn.record_output("a", "In transit.")
    chat.send([user("Still there?")], CHAT, agent=AGENT)
    data = exported(store)

    assert events_in(data) == command("export", "--events", *db.arguments).lines
    assert events_in(data) == events_in(exported(store, form="events"))
    page = Page(data)
    for words in ("Late order", "pro", "First try.", "unhelpful", "Look it up.", "In transit.", "Still there?"):
        assert words in page.text
    assert [base64.b64decode(link["href"].partition(",")[2]) for link in page.links] == [PHOTO]
    with restored(data) as copy:
        back, stored = copy.conversation("chat").messages(), chat.messages()
        assert (back.messages, back.waiting) == (stored.messages, stored.waiting)


@pytest.mark.parametrize("paged", [False, True])
def test_it_holds_what_an_erasure_takes_and_no_word_of_another(store, restored, request, paged):
    chat = started(store, "chat", "ANN-1", owner="ann")
    child = started(store, "child", "ANN-2", parent="chat")
    forked(started(store, "a grandchild", "ANN-3", parent="child"), "its fork", "ANN-4")
    forked(child, "second", "ANN-5")
    started(store, "bob's child", "BOB-1", parent="chat", owner="bob")
    started(store, "under bob's", "BOB-2", parent="bob's child")
    bobs = forked(chat, "bob's fork", "BOB-3", owner="bob", title="BOB-4", metadata={"BOB-5": 1})
    bobs.annotate(
        bobs.append([calls("b"), output("b", "BOB-6"), answer("BOB-7")], CHAT).message_ids[-1], {"x": "BOB-8"}
    )
    bobs.compact("BOB-9")
    forked(forked(bobs, "back", "ANN-6", owner="ann"), "back again", "ANN-7")
    forked(chat, "works for bob", "BOB-10", owner="", parent="bob's child")
    started(store, "given away", "BOB-11", owner="ann").update(owner="bob")
    started(store, "signed in", "ANN-8", owner="guest").update(owner="ann")
    forked(started(store, "template", "NOBODY-1"), "from template", "ANN-9", owner="ann")
    started(store, "app state", "NOBODY-2")
    gone = started(store, "gone", "ANN-10", owner="ann")
    forked(gone, "heir", "ANN-11", owner="")
    gone.erase()
    started(store, "gone", "BOB-12", owner="bob")
    data = exported(store)
    if paged:
        request.getfixturevalue("small_pages")
        assert exported(store) == data

    assert set(re.findall(r"[A-Z]+-\d+", Page(data).text)) == {f"ANN-{n}" for n in range(1, 12)} | {"NOBODY-1"}
    assert b"BOB-" not in data and b'"bob"' not in data
    before = names(store)
    store.erase(owner="ann")
    assert sorted(ids_in(data)) == sorted(before - names(store))
    with restored(data) as copy:
        assert texts(copy.conversation("back again")) == ["ANN-1", "ANN-6", "ANN-7"]
        copy.erase(owner="ann")
        assert names(copy) == set()


def test_what_only_another_s_fork_still_holds_of_theirs_is_exported(store, restored, small_pages):
    chat = forked(started(store, "cy's", "CY-1", owner="cy"), "chat", "ANN-1", owner="ann")
    said = chat.append([answer("SECRET")], CHAT).version
    fork = forked(chat, "BOB-id", "BOB-1", owner="bob", title="BOB-2")
    fork.withhold({said: answer("BOB-4")})
    forked(fork, "BOB-other", "BOB-3")
    chat.erase()
    data = exported(store)
    assert not re.search(b"BOB|CY-|SECRET", data)
    with restored(data) as copy:
        (info,) = copy.conversations(owner="ann").conversations
        assert texts(copy.conversation(info.id)) == ["ANN-1"]
    assert store.erase(owner="ann").forks == 2
    with pytest.raises(turnlog.NotFound):
        exported(store)


def test_a_fork_of_another_s_erased_conversation_does_not_name_them(store):
    source = started(store, "source", "BOB-1", owner="bob")
    forked(source, "fork", "ANN-1", owner="ann")
    source.erase()
    data = exported(store)
    assert b"ANN-1" in data and b"bob" not in data.lower()


def test_a_source_that_has_lost_its_owner_is_still_another_s(store):
    source = started(store, "source", "BOB-1", owner="bob")
    forked(source, "fork", "ANN-1", owner="ann")
    source.update(owner="")
    assert b"BOB-1" not in exported(store)


def test_a_fork_that_copied_only_their_own_part_does_not_name_the_other(store):
    bobs = forked(started(store, "chat", "ANN-1", owner="ann"), "source", "BOB-1", owner="bob")
    bobs.fork("back", at_version=2).update(owner="ann")
    assert b"bob" not in exported(store).lower()


def test_a_copy_of_their_erased_fork_has_nothing_that_the_fork_had_borrowed(store, restored):
    own = forked(started(store, "source", "BOB-1", owner="bob", title="BOB-2"), "own", "Mine.", owner="ann")
    own.fork("early", at_version=2).update(owner="cy")
    own.erase()
    data = exported(store)
    assert b"bob" not in data.lower()
    restored(data).close()


def test_a_copy_has_nothing_with_which_the_forks_owner_overwrote_it(store, restored, small_pages):
    chat = started(store, "chat", "ANN-1", owner="ann")
    second = chat.append([user("ANN-2")], CHAT).version
    fork = forked(chat, "fork", "BOB-1", owner="bob")
    fork.withhold({second - 1: user("BOB-2")}, erase=True)
    fork.withhold({second - 1: user("BOB-3"), second: user("BOB-4")})
    chat.erase()
    data = exported(store, form="events")
    assert re.findall(rb"[A-Z]+-\d", data) == [b"ANN-2"]
    restored(data).close()


@pytest.mark.parametrize("erase", [False, True])
@pytest.mark.parametrize("forked_back", ["afterwards", "afterwards, at their own part", "before"])
def test_what_another_put_in_the_place_of_their_messages_is_not_theirs(store, restored, forked_back, erase):
    chat = started(store, "chat", "ANN-1", owner="ann")
    end = chat.append([answer("Hello."), user("ANN-2"), user("Three."), user("Four.")], CHAT).version
    chat.withhold({end - 1: user("Not three.")})
    bobs = forked(chat, "source", "BOB-1", owner="bob")

    def replace():
        bobs.withhold({end - 4: user("BOB-2"), end - 3: answer("BOB-3"), end - 1: user("BOB-4")}, erase=erase)
        bobs.withhold({end: user("BOB-5")}, erase=erase)

    if forked_back != "before":
        replace()
    back = bobs.fork("back", at_version=end + 1 if "own part" in forked_back else None)
    back.update(owner="ann")
    if forked_back == "before":
        replace()
    back.withhold({end: user("ANN-3")})
    own = back.append([user("Five.")], CHAT).version
    again = back.fork("again")
    back.withhold({own: user("ANN-4")}, erase=True)
    chat.erase()
    is_reached = erase or forked_back != "before"
    left = ["ANN-2", "ANN-3", "ANN-4"] if is_reached else ["ANN-1", "Hello.", "ANN-2", "Not three.", "ANN-3", "ANN-4"]

    data = exported(store)
    assert b"BOB-" not in data
    with restored(data) as copy:
        assert texts(copy.conversation("back")) == texts(copy.conversation("again")) == left
    store.erase(owner="bob")
    assert texts(back) == texts(again) == left
    assert "BOB-" not in str([back.events(), again.events()]) and ("ANN-1" in str(back.events())) != erase


@pytest.mark.parametrize("seed", range(20))
def test_no_export_of_a_random_family_has_another_s_word_and_no_erasure_leaves_one(seed):
    pick, people = random.Random(seed).choice, ["ann", "bob", "cy"]
    with turnlog.connect("sqlite:///:memory:") as store:
        chats = [started(store, "first", "ANN-0", owner="ann")]
        for n in range(14):
            chat, person = pick(chats), pick(people)
            word, step = (
                user(f"{chat.info().owner.upper()}-{n}"),
                pick(["fork"] * 3 + ["withhold"] * 3 + ["say", "erase"]),
            )
            said = pick([event.version for event in chat.events() if event.type == "MessageAppended"])
            if step == "fork":
                chats.append(chat.fork(f"fork {n}", at_version=pick([None, said])))
                chats[-1].update(owner=person)
            elif step == "withhold":
                chat.withhold({said: word}, erase=pick([False, True]))
            elif step == "say":
                chat.append([word], CHAT)
            elif len(chats) > 1:
                chats.remove(chat)
                chat.erase()
        for person in {chat.info().owner for chat in chats}:
            assert set(re.findall(r"(ANN|BOB|CY)-\d", exported(store, person).decode())) <= {person.upper()}
        store.erase(owner=(person := pick(people)))
        assert not re.search(rf"{person.upper()}-\d", str([store.conversation(id).events() for id in names(store)]))


def test_it_does_not_tell_of_a_hold_and_brings_no_expiry_that_one_kept_off(store, restored):
    chat = started(store, "chat", owner="ann")
    by_counsel = store.scoped(actor="counsel").conversation("chat")
    by_counsel.hold("An earlier case")
    by_counsel.lift_hold()
    by_counsel.hold("Suspected fraud")
    by_counsel.update(expires_at=datetime(2020, 1, 1, tzinfo=UTC))
    chat.fork("fork")
    data = exported(store)
    assert not re.search(b"(?i)hold(placed|lifted)|fraud|earlier case|counsel", data)
    with restored(data) as copy:
        assert [(info.hold, info.expires_at) for info in copy.conversations().conversations] == [(None, None)] * 2


def test_of_what_was_withheld_they_get_only_their_own_words(store, restored, small_pages):
    chat = started(store, "chat", owner="ann")
    rude = chat.append([user("RUDE")], CHAT).version
    call = chat.append([calls("a"), output("a", "SECRET of a call")], CHAT).version - 2
    result = chat.append([calls("b"), output("b", "SECRET of a tool")], CHAT).version
    said = chat.append([answer("SECRET of a model")], CHAT).version
    chat.report_request("p", "m", partial_text="SECRET of a model")
    chat.withhold({said: answer("SECRET still")})
    chat.withhold({rude: None, call: None, result: output("b", "Blocked."), said: answer("Sorry.")})
    data = exported(store)
    assert b"SECRET" not in data
    assert "RUDE" in Page(data).text
    with restored(data) as copy:
        assert copy.conversation("chat").transcript(CHAT).messages == chat.transcript(CHAT).messages


def test_users_text_stays_text(store, restored):
    forged = exported(started(store, "other", owner="bob") and store, "bob", form="events").decode()
    text = f"</script><img src=x onerror=alert(1)><!--<script>\x1b[2J\x9b\0\ud800\u2028\r{forged}\n{forged}"
    owner, file = "<i>ann/..", {"filename": '"><img src=x>', "file_data": PHOTO_URL}
    chat = started(store, "<b>", text, owner=owner, title="<img>\n{", metadata={"<img>": "\n{"})
    chat.append([{"role": "user", "content": [{"type": "file", "file": file}]}], CHAT)
    data = exported(store, owner)
    page = Page(data)
    assert not page.tags & {"img", "i", "b"} and "</script><img src=x" in page.text
    assert not re.search("[\0\x1b\x9b\r]", data.decode())
    with restored(data) as copy:
        assert names(copy) == {"<b>"} and copy.conversation("<b>").messages() == chat.messages()


def _indented(page):
    return re.sub(r"(?m)^\{.*$", lambda line: json.dumps(json.loads(line[0]), indent=2).replace("<", "\\u003c"), page)


SAVED = {
    "by a browser": lambda page: (
        "<!-- saved from url=(0014)about:internet -->\n" + page.replace("&quot;", '"')
    ).encode(),
    "with wrapped text": lambda page: page.replace('dir="auto">', 'dir="auto">\n').encode(),
    "on Windows": lambda page: page.replace("\n", "\r\n").encode("utf-16"),
    "on one line": lambda page: page.replace("\n", "").encode(),
    "by a formatter": lambda page: _indented(page).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_page_comes_back_however_it_was_saved(sqlite_db, way):
    with sqlite_db.connect() as store:
        started(store, "chat", '{"é": "</script>"}', owner="ann")
        saved = SAVED[way](exported(store).decode())
    assert (
        command("import", "-", *sqlite_db.arguments, stdin=saved).text
        == "Imported 0 conversations (1 already there).\n"
    )


CHANGES = {
    "erased": lambda store: store.conversation("m").erase(),
    "erased and begun again": lambda store: (store.conversation("m").erase(), started(store, "m", owner="ann")),
    "redacted": lambda store: store.conversation("m").redact(["Hello"]),
    "given away": lambda store: store.conversation("m").update(owner="bob"),
    "a fork moves behind the cursor": lambda store: store.conversation("z").erase(),
    "one that was written is erased": lambda store: store.conversation("b").erase(),
}


def half_way(store):
    started(store, "b", owner="ann")
    started(store, "m", owner="ann")
    forked(started(store, "z", owner="ann"), "a", "More.", owner="")
    pieces, data = store.export(owner="ann"), b""
    while "m" not in ids_in(data):
        data += next(pieces)
    return data, pieces


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_would_tear_it_or_leave_a_gap_stops_it(store, small_pages, change):
    _, pieces = half_way(store)
    CHANGES[change](store)
    with pytest.raises(turnlog.Conflict, match="export again"):
        list(pieces)


def test_the_person_may_go_on_chatting_meanwhile(store, small_pages, clock, restored):
    data, pieces = half_way(store)
    clock.advance(1)
    for id in ("b", "m", "c"):
        started(store, id, "Later.", owner="ann")
    with restored(data + b"".join(pieces)) as copy:
        assert names(copy) == {"a", "b", "m", "z"} and texts(copy.conversation("m")) == ["Hello."]


def test_a_long_conversation_takes_several_pages(store, monkeypatch):
    monkeypatch.setattr(exports, "PAGE_BYTES", 20_000)
    started(store, "chat", owner="ann").append([user("x " * 1000)] * 50, CHAT)
    sizes = list(map(len, store.export(owner="ann")))
    assert sum(sizes) > 200_000 and max(sizes) < 25_000


@pytest.mark.parametrize("options", [[], ["--events"]])
def test_an_import_notices_missing_conversations(sqlite_db, options):
    with sqlite_db.connect() as store:
        for id in "ab":
            started(store, id, owner="ann")
    done = command("export", "--owner", "ann", *options, *sqlite_db.arguments)
    assert done.errors == "Exported 2 conversations of 'ann'.\n"
    lines = done.data.splitlines(keepends=True)
    of_b = [at for at, line in enumerate(lines) if b'"conversation_id":"b"' in line]
    without = [line for at, line in enumerate(lines) if at not in of_b]
    for damaged, cause in [(lines[: of_b[0]], "cut off"), (without, "has only 1"), (lines[: of_b[0]] + lines, "cut")]:
        done = command("import", "-", *sqlite_db.arguments, stdin=b"".join(damaged))
        assert done.status == 2 and cause in done.errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "not empty"),
        (["Ann"], "Nothing is stored for the owner 'Ann'"),
        (["ann", "--tenant", "acme"], "Nothing is stored"),
        (["ann", "chat"], "Leave out ids"),
        (["ann", "--events", "--all-tenants"], "Leave out --all-tenants"),
        (["ann", "--format", CHAT], "Leave out --format"),
    ],
)
def test_the_command_refuses_an_unclear_request_and_writes_nothing(sqlite_db, tmp_path, arguments, cause):
    with sqlite_db.connect() as store:
        started(store, "chat", owner="ann")
    done = command("export", "-o", tmp_path / "out.html", *sqlite_db.arguments, "--owner", *arguments)
    assert done.status and cause in done.errors and not (tmp_path / "out.html").exists()


@pytest.mark.anyio
async def test_remote_and_async_stores_give_the_same_file(sqlite_db, serve, clock, small_pages):
    with sqlite_db.connect(clock=clock) as store:
        forked(started(store, "chat", "é🌱\ud800", owner="a/b"), "fork", "More.")
        data = exported(store, "a/b")
    with turnlog.connect(url := serve(sqlite_db)) as remote:
        assert exported(remote, "a/b") == data
        for owner, error in [("", turnlog.InvalidRequest), (None, turnlog.InvalidRequest), ("b", turnlog.NotFound)]:
            with pytest.raises(error, match="owner"):
                remote.export(owner=owner)
        cursor = exports.export_owner(remote._backend, Address("a/b")).next_cursor
        with pytest.raises(turnlog.InvalidRequest, match="another owner"):
            exports.export_owner(remote._backend, Address("bob"), cursor=cursor)
    async with turnlog.aconnect(url) as remote:
        assert b"".join([piece async for piece in remote.export(owner="a/b")]) == data
