import csv
import io
from datetime import UTC, datetime

import pytest

from tests.console.scenes import on_one_database
from tests.support.chat import sendable
from turnlog.console.downloads import as_text
from turnlog.console.queries.calls import calls_by_key
from turnlog.domain.errors import Unavailable
from turnlog.services.operations.base import Address

QUEUE, SETTLE = "/console/unsettled", "/console/settle"
SETTLED = "/console/settled"


def test_the_queue_has_the_key_and_the_arguments_of_each_call_in_doubt_and_no_other(scene, visitor, clock):
    chat = scene.doubt("order-1", arguments='{"amount": 4900}')
    chat.update(owner="ana", title="Two lamps")
    scene.doubt("late").record_output("c1", "Charged.")
    scene.hang("open")
    scene.hang("approval", waiting=["c1"], expires_at=datetime.fromtimestamp(clock.now + 1, UTC))
    clock.advance(2)
    scene.store.repair()

    page = visitor.open(visitor.open().links["Unsettled"])

    assert "1 unsettled call" in page.text and "order-1 Two lamps · ana" in page.text
    assert f'Idempotency key {chat.call("c1").idempotency_key} Arguments {{"amount": 4900}}' in page.text
    assert not {"late", "open", "approval"} & page.links.keys()
    assert "Unsettled calls 1 Oldest 2s" in visitor.open().text


def test_a_settlement_is_on_record_once_however_often_its_form_is_sent(scene, visitor):
    chat = scene.doubt("a")
    page = visitor.open(QUEUE)

    first, second = (visitor.submit(page, SETTLE, ran="yes", output="ch_1", note="Bank's portal.") for _ in range(2))

    assert (second.status, second.text) == (200, first.text) and "No unsettled calls" in first.text
    assert "charge in a is settled: it ran. On record as console" in first.text and "Bank's portal." in first.text
    assert [event.type for event in chat.events()].count("CallSettled") == 1
    assert "ch_1" in str(sendable(chat)) and "portal" not in str(sendable(chat))
    assert "Settled charge c1 ran by console" in visitor.open("/console/conversation", id="a").text
    assert "settled: ran" in visitor.open("/console/calls", show="aborted").text


@on_one_database
def test_an_answer_that_differs_from_the_record_is_refused_and_shown_the_record(scene, visitor):
    chat = scene.doubt("a")
    page = visitor.open(QUEUE)
    chat.record_output("c1", "Charged.")

    refused = visitor.submit(page, SETTLE, ran="no")

    assert refused.status == 409 and "Nothing was saved" in refused.text
    assert "ran: late output The tool's own output came first" in refused.text and chat.call("c1").settled == "ran"


@on_one_database
def test_a_form_with_no_answer_or_for_a_call_not_in_doubt_changes_nothing(scene, visitor):
    chat, still_open = scene.doubt("a"), scene.hang("b")
    page = visitor.open(QUEUE)

    assert "No call was given an answer" in visitor.submit(page, SETTLE).text
    assert visitor.submit(page, SETTLE, ran="maybe").status == 422
    refused = visitor.submit(page, SETTLE, **{f"ran@{still_open.call('c1').idempotency_key}": "no"})
    assert refused.status == 409 and "Only an abort with an unknown outcome" in refused.text
    assert (chat.call("c1").settled, still_open.call("c1").state) == (None, "issued")


@on_one_database
def test_a_filter_outlasts_a_settlement(scene, visitor):
    scene.doubt("a")
    scene.doubt("b")
    scene.doubt("c", name="search")

    after = visitor.submit(visitor.open(visitor.open(QUEUE).links["charge 2"]), SETTLE, ran="no")
    within = visitor.open(visitor.open("/console/conversation", id="c").links["Settle it"])

    assert "1 unsettled call of charge" in after.text and "b" in after.links and "c" not in after.links
    assert "1 unsettled call In c" in within.text


@on_one_database
def test_a_reader_sees_the_queue_and_cannot_settle(scene, visitor):
    chat = scene.doubt("a")
    page = visitor.open(QUEUE)
    visitor.sign_in(scene.keyring.create("default", "reader", "rita"))

    assert "1 unsettled call" in visitor.open(QUEUE).text and SETTLE not in visitor.open(QUEUE).forms
    token = visitor.open().forms["/console/sign-out"]["csrf"]
    assert visitor.submit(page, SETTLE, csrf=token, ran="yes").status == 403 and chat.call("c1").settled is None
    assert visitor.open("/console/export").status == 403


@on_one_database
def test_did_not_run_with_an_output_is_refused_and_the_form_keeps_what_was_typed(scene, visitor):
    chat = scene.doubt("a")

    refused = visitor.submit(visitor.open(QUEUE), SETTLE, ran="no", output="ch_1", note="Portal.")

    assert refused.status == 409 and "did not run has no output" in refused.text and "ch_1" in refused.text
    assert chat.call("c1").settled is None
    assert "is settled: it did not run" in visitor.submit(refused, SETTLE, ran="no", output="").text


@on_one_database
def test_the_timeline_shows_a_correction_and_a_notice(scene, visitor):
    chat = scene.doubt("a")
    chat.settle("c1", ran=False)
    chat.settle("c1", ran=True, correct=True)
    chat.rewind(1)

    text = visitor.open("/console/conversation", id="a").text

    assert "Corrected charge c1 ran" in text and "Notice charge c1 is on another branch" in text


def key_of(chat):
    return chat.call("c1").idempotency_key


@on_one_database
def test_one_form_settles_each_row_with_an_answer_and_keeps_what_was_typed_in_the_others(scene, visitor):
    a, b, c = (key_of(scene.doubt(id)) for id in "abc")
    typed = {f"ran@{a}": "yes", f"output@{a}": "ch_a", f"ran@{b}": "no", f"note@{c}": "Asked the bank."}

    page = visitor.submit(visitor.open(QUEUE), SETTLE, **typed)

    assert "2 calls were settled: 1 ran, and 1 did not" in page.text and "1 answer could not be saved" in page.text
    assert f'name="note@{c}" value="Asked the bank."' in page.html
    assert [call.settled for call in scene.store.calls().calls] == ["ran", "not_run", None]


@pytest.mark.parametrize("ran", ["yes", "no"])
@on_one_database
def test_when_another_person_settled_first_the_page_says_so_and_gives_the_note_back(scene, visitor, ran):
    chat = scene.doubt("a")
    page = visitor.open(QUEUE)
    chat.settle("c1", ran=True, note="Theirs.")

    refused = visitor.submit(page, SETTLE, ran=ran, note="Mine.")

    assert refused.status == 409 and "Nothing was saved" in refused.text and "settled by backend first" in refused.text
    assert "Note Theirs." in refused.text and "Note Mine." in refused.text and "Correct charge in a" in refused.links
    assert chat.events()[-1].data["note"] == "Theirs."


@on_one_database
def test_a_form_whose_key_was_revoked_gives_back_what_was_typed(scene, visitor):
    chat = scene.doubt("a")
    visitor.sign_in(scene.keyring.create("default", "writer", "ana"))
    page = visitor.open(QUEUE)
    scene.keyring.revoke("ana")

    refused = visitor.submit(page, SETTLE, ran="yes", output="ch_1", note="Portal.")

    assert refused.status == 401 and "Nothing was saved" in refused.text and chat.call("c1").settled is None
    assert f"For {key_of(chat)} Answer It ran Output ch_1 Note Portal." in refused.text


@on_one_database
def test_when_the_database_stops_no_answer_is_called_saved_or_tried_after_it(scene, visitor, monkeypatch):
    typed = {f"ran@{key_of(scene.doubt(id))}": "yes" for id in "ab"}

    def fail(*_):
        raise Unavailable("The database is away.")

    monkeypatch.setattr("turnlog.services.engine.Engine.run", fail)
    page = visitor.submit(visitor.open(QUEUE), SETTLE, **typed)

    assert page.status == 503 and "2 answers may not have been saved" in page.text and "not tried" in page.text


def test_the_settled_list_has_who_when_and_the_key_and_leads_to_a_correction(scene, visitor, clock):
    chat, late = scene.doubt("a"), scene.doubt("late")
    late.record_output("c1", "Charged.")
    clock.advance(5)
    chat.settle("c1", ran=False, note="Not in the statement.")
    copy = chat.fork("copy")
    when = f"{datetime.fromtimestamp(clock.now, UTC):%Y-%m-%d %H:%M:%S} UTC"

    listed = visitor.open(SETTLED)

    assert "2 settled calls" in listed.text and listed.text.index(key_of(chat)) < listed.text.index(key_of(late))
    assert f"Settled {when}, by backend Note Not in the statement." in listed.text
    assert "by the tool's own late output" in listed.text
    assert not {"copy", "Correct charge in late"} & listed.links.keys()
    assert "1 settled call" in visitor.open(listed.links["Ran 1"]).text

    form = visitor.open(listed.links["Correct charge in a"])
    assert "nothing to correct" in visitor.submit(form, SETTLE, ran="no").text
    first, second = (visitor.submit(form, SETTLE, ran="yes", output="ch_9") for _ in range(2))

    assert (second.status, second.text) == (200, first.text) and "as a correction by console" in first.text
    assert [event.type for event in chat.events()].count("CallSettled") == 2
    assert all("[Corrected tool call]" in str(sendable(one)) and "ch_9" in str(sendable(one)) for one in (chat, copy))


@on_one_database
def test_a_correction_replaces_only_the_settlement_that_its_page_showed(scene, visitor):
    chat = scene.doubt("a")
    chat.settle("c1", ran=False)
    form = visitor.open("/console/correct", key=key_of(chat))
    chat.settle("c1", ran=True, output="ch_1", correct=True)

    refused = visitor.submit(form, SETTLE, ran="yes", output="ch_2")

    assert refused.status == 409 and "Nothing was saved. It was settled by backend first" in refused.text
    assert "ch_2" in refused.text and "ch_2" not in str(sendable(chat))
    visitor.submit(refused, SETTLE, ran="yes", output="ch_2")
    assert "ch_2" in str(sendable(chat))


def test_every_count_follows_settlements(scene, visitor, clock):
    scene.doubt("earlier")
    ran, not_run = scene.hang("a"), scene.hang("b")
    clock.advance(601)
    done = visitor.repair(visitor.open("/console/repair"))
    ran.fork("copy")
    assert "2 calls may have run" in done.text
    assert "charge 3 0 0 1 4" in visitor.open("/console/calls", show="aborted").text

    ran.settle("c1", ran=True)
    assert "1 call may have run" in (text := visitor.open(done.url).text) and "charge 1 1 0 0" in text
    not_run.settle("c1", ran=False)
    assert "None of them is in doubt any more" in visitor.open(done.url).text
    scene.store.conversation("earlier").settle("c1", ran=False)

    calls = visitor.open("/console/calls", show="aborted")
    assert "May have run Ran Did not run All charge 0 2 2 4" in calls.text
    assert {"a", "copy"} <= visitor.open(calls.links["charge, ran: 2"]).links.keys()
    for page in (calls, visitor.open(), visitor.open(done.url), visitor.open(QUEUE)):
        assert "may have run" not in page.text


def test_a_call_in_any_state_is_found_by_its_key(scene):
    chats = [scene.hang("open"), scene.hang("answered"), scene.doubt("doubt"), scene.doubt("settled")]
    chats[1].record_output("c1", "Charged.")
    chats[3].settle("c1", ran=True)
    chats.append(chats[1].fork("copy"))

    found = calls_by_key(scene.backend, Address(), text=", ".join(key_of(chat).upper() for chat in chats))

    assert [(row.conversation_id, row.idempotency_key) for row in found.calls] == [(c.id, key_of(c)) for c in chats]


def rows_of(response):
    assert response.headers["content-disposition"].startswith("attachment") and response.content[:3] == b"\xef\xbb\xbf"
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def test_each_list_downloads_as_csv(scene, visitor):
    doubt, settled, still_open = scene.doubt("007", arguments='{"a": "ü"}'), scene.doubt("=1+1"), scene.hang("open")
    doubt.update(owner="@ana")
    settled.settle("c1", ran=True, note='Two\nlines, "quoted"')

    (in_doubt,), (found,), (waits,), aborted = (
        rows_of(visitor.http.get(visitor.open(path).links["Download CSV"]))
        for path in (QUEUE, SETTLED, "/console/calls", "/console/calls?show=aborted")
    )

    assert [*in_doubt.values()][:6] == [key_of(doubt), "'007", "'@ana", "charge", '{"a": "ü"}', "unknown"]
    assert (found["conversation"], found["status"], found["settled_by"]) == ("'=1+1", "ran", "backend")
    assert found["note"] == 'Two\nlines, "quoted"' and datetime.fromisoformat(found["settled_at"])
    assert waits["idempotency_key"] == key_of(still_open) and len(aborted) == 2


@on_one_database
def test_a_long_list_downloads_in_parts_that_say_so(scene, visitor, monkeypatch):
    monkeypatch.setattr("turnlog.console.call_pages.DOWNLOAD_ROWS", 2)
    for id in "abc":
        scene.doubt(id)

    first = visitor.open(QUEUE)
    links = (
        first.links["Download CSV of rows 1 to 2"],
        visitor.open(first.links["On to row 3"]).links["Download CSV of rows 3 to 3"],
    )

    assert [row["conversation"] for link in links for row in rows_of(visitor.http.get(link))] == [*"abc"]


def test_no_cell_becomes_a_formula_a_number_or_a_date():
    for text in ("=A1", "+1", "-x", "@SUM(A1)", "\uff1dA1", "007", "12e3", "3-4", "1/2", "MAR1", "TRUE", "1,5 %"):
        assert as_text(text) == f"'{text}"
    assert all(as_text(text).startswith("'") for text in ("\t=A1", "  =A1", "\r=A1"))
    assert as_text("a;=A1\n+B1") == "a;'=A1\n'+B1"
    for text in ("order-7", "market", "a=b", '{"a": -1}', "1f" * 16, ""):
        assert as_text(text) == text
