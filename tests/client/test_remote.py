import asyncio
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

import turnlog
from tests.client.proxy import CUT_AFTER_COMMIT
from tests.support.chat import CHAT, answer, calls, event_types, output, sendable, user
from turnlog.client import remote


def busy(status=503, **headers):
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, b"busy"


class Time:
    """The client's clock, which passes only as it sleeps."""

    def __init__(self):
        self.sleeps = []

    def monotonic(self):
        return sum(self.sleeps)

    def sleep(self, seconds):
        self.sleeps.append(seconds)


@pytest.fixture(autouse=True)
def sleeps(monkeypatch):
    monkeypatch.setattr(remote, "time", time := Time())
    return time.sleeps


@pytest.fixture
def chat(proxy):
    with turnlog.connect(proxy.url) as store:
        yield store.conversation("ticket/42")


@pytest.fixture
def nobody():
    """The URL of a port that this test holds, and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_every_write_takes_effect_once_though_its_reply_is_lost(proxy, chat):
    proxy.cut_each_write_once()

    with chat.turn(lease_seconds=600) as turn:
        turn.append([user()], CHAT)
        first, second = turn.append([calls("a", "b")], CHAT).open_calls
        assert turn.start(first.key).state == "running"
        assert turn.record_output(first.key, "ok").status == "recorded"
        assert turn.abort(second.key, "cancelled").resumable
    chat.rewind(chat.append([answer()], CHAT).version - 1)
    copy = chat.fork("copy")

    assert event_types(chat) == [
        *("TurnBegan", "MessageAppended", "MessageAppended", "ToolCallIssued", "ToolCallIssued", "ToolCallStarted"),
        *("ToolOutputRecorded", "ToolCallAborted", "TurnEnded", "MessageAppended", "Rewound"),
    ]
    assert copy.erase().events == 12
    assert {proxy.keys.count(key) for key in proxy.keys if key} == {2}


def test_the_same_message_sent_twice_on_purpose_is_stored_twice(chat):
    chat.append([user()], CHAT)
    chat.append([user()], CHAT)

    assert sendable(chat) == [user(), user()]


def test_a_key_of_the_callers_own_holds_across_clients(proxy, chat):
    chat.append([user()], CHAT, idempotency_key="request-1")

    with turnlog.connect(proxy.url) as other:
        other.conversation(chat.id).append([user()], CHAT, idempotency_key="request-1")
        with pytest.raises(turnlog.IdempotencyKeyReused):
            other.conversation(chat.id).append([user("Other.")], CHAT, idempotency_key="request-1")

    assert sendable(chat) == [user()]


def test_a_claim_whose_call_is_aborted_before_its_retry_is_refused(proxy, chat, sqlite_db):
    chat.append([calls("a")], CHAT)

    def fault(request):
        if len(proxy.requests) == 2:
            return CUT_AFTER_COMMIT
        with sqlite_db.connect() as direct:
            direct.conversation(chat.id).abort("a", "cancelled")

    proxy.fault = fault
    with pytest.raises(turnlog.AlreadyAborted):
        chat.start("a")


def test_pauses_double_up_to_two_seconds(proxy, chat, sleeps):
    proxy.fail_with(*[busy(status) for status in (408, 429, 502, 503, 504, 503, 503, 503)])

    chat.append([user()], CHAT)

    limits = [0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2]
    assert all(limit / 2 <= sleep <= limit for sleep, limit in zip(sleeps, limits, strict=True))
    assert len(set(proxy.keys)) == 1


def test_retry_after_is_honoured_as_seconds_and_as_a_date(proxy, chat, sleeps):
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    proxy.fail_with(busy(429, retry_after="7"), busy(retry_after=date))

    with turnlog.connect(proxy.url, retry_for=7200) as store:
        store.conversation("c").append([user()], CHAT)

    assert sleeps[0] == 7 and 3000 < sleeps[1] <= 3600


@pytest.mark.parametrize("value", ["soon", "-5", "nan", ""])
def test_a_retry_after_that_makes_no_sense_is_ignored(proxy, chat, sleeps, value):
    proxy.fail_with(busy(retry_after=value))

    chat.append([user()], CHAT)

    assert 0 < sleeps[0] <= 0.05


def test_a_retry_after_beyond_the_deadline_fails_at_once(proxy, chat, sleeps):
    proxy.fail_with(busy(retry_after="3600"))

    with pytest.raises(turnlog.Unavailable, match="answered 503"):
        chat.append([user()], CHAT)

    assert sleeps == []


def test_a_refusal_is_not_retried_and_is_the_embedded_stores_exception(proxy, chat):
    chat.append([calls("a")], CHAT)

    with pytest.raises(turnlog.CallsOpen) as refusal:
        chat.transcript(CHAT)

    assert len(proxy.requests) == 2 and [call.call_id for call in refusal.value.calls] == ["a"]
    assert pickle.loads(pickle.dumps(refusal.value)).calls == refusal.value.calls


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((200, {}, b"<html>"), turnlog.ConfigurationError),
        ((404, {}, b"<html>"), turnlog.ConfigurationError),
        ((401, {}, b""), turnlog.Unauthorized),
        ((403, {}, b""), turnlog.Forbidden),
        ((413, {}, b""), turnlog.TooLarge),
    ],
)
def test_an_answer_from_something_else_is_named_as_that(proxy, chat, reply, error):
    proxy.fail_with(reply)

    with pytest.raises(error, match="not as a turnlog server does"):
        chat.append([user()], CHAT)


def test_a_proxys_own_500_is_retried(proxy, chat):
    proxy.fail_with(busy(500))

    assert chat.append([user()], CHAT).version == 1


def test_an_unreachable_server_is_tried_until_the_deadline_and_a_claim_says_what_that_means(nobody, sleeps):
    with turnlog.connect(nobody, api_key="secret", retry_for=10) as store:
        with pytest.raises(turnlog.Unavailable, match=f"{nobody} cannot be reached.*its tool does not run") as error:
            store.conversation("c").start("a")
        assert 8 <= sum(sleeps) <= 10 and "secret" not in str(error.value)
        with pytest.raises(turnlog.Unavailable, match="Connection refused") as error:
            store.conversation("c").append([user()], CHAT)
        assert "tool" not in str(error.value)


def test_a_server_that_does_not_answer_in_time_is_asked_again(proxy):
    asked_again = threading.Event()
    proxy.fault = lambda request: asked_again.set() if len(proxy.requests) > 1 else asked_again.wait(60) and None

    with turnlog.connect(proxy.url, timeout=0.2, retry_for=600) as store:
        store.conversation("c").append([user()], CHAT)
        assert sendable(store.conversation("c")) == [user()]


def test_requests_share_one_connection_and_carry_the_key(proxy):
    with turnlog.connect(proxy.url, api_key=" secret\n") as store:
        for n in range(10):
            store.conversation(str(n)).append([user()], CHAT)

    assert len({port for _, _, port in proxy.requests}) == 1
    assert {headers["authorization"] for _, headers, _ in proxy.requests} == {"Bearer secret"}


def test_each_operation_is_one_request_on_a_connection_that_outlasts_a_slow_model(proxy, chat, monkeypatch):
    monkeypatch.setattr("httpcore._sync.http11.time", time := Time())
    steps = [
        lambda: chat.append([user()], CHAT),
        lambda: chat.transcript(CHAT),
        lambda: chat.append([calls("a")], CHAT),
        lambda: chat.start("a"),
        lambda: chat.record_output("a", "done"),
        chat.info,
    ]
    for step in steps:
        step()
        time.sleep(45)

    assert len(proxy.requests) == len(steps)
    assert len({port for _, _, port in proxy.requests}) == 1


def test_threads_share_a_client_without_queueing(proxy, chat):
    together = threading.Barrier(4)
    proxy.fault = lambda request: None if together.wait(60) >= 0 else busy()

    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda n: chat.append([user(str(n))], CHAT).version, range(4)))

    assert sorted(versions) == [1, 2, 3, 4]


def test_a_servers_url_may_have_capitals_and_a_path(proxy):
    proxy.fail_with((404, {}, b""))

    with turnlog.connect(proxy.url.upper() + "/store") as store, pytest.raises(turnlog.ConfigurationError):
        store.conversation("a/b").info()

    assert proxy.requests[0][0] == "/store/v1/conversations/a%2Fb"


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("http://", {}, "URL cannot be read"),
        ("http://127.0.0.1:port", {}, "URL cannot be read"),
        ("http://127.0.0.1", {"api_key": "two words"}, "API key"),
        ("http://127.0.0.1", {"api_key": 7}, "API key"),
        ("http://127.0.0.1", {"timeout": 0}, "timeout"),
        ("http://127.0.0.1", {"retry_for": "15s"}, "retry_for"),
        ("http://127.0.0.1", {"retry_for": float("nan")}, "retry_for"),
        ("http://127.0.0.1", {"tenant": "acme"}, "only to a database URL"),
        ("sqlite:///never.db", {"api_key": "key"}, "only to a server's URL"),
    ],
)
def test_a_bad_option_is_refused_before_any_request(url, options, cause):
    with pytest.raises(turnlog.ConfigurationError, match=cause):
        turnlog.connect(url, **options)


def test_a_closed_store_says_so(proxy):
    with turnlog.connect(proxy.url) as store:
        chat = store.conversation("c")

    with pytest.raises(turnlog.ConfigurationError, match="closed"):
        chat.info()


@pytest.mark.anyio
async def test_the_async_client_retries_and_raises_as_the_sync_one_does(proxy):
    proxy.cut_each_write_once()

    async with turnlog.aconnect(proxy.url) as store, store.conversation("c").turn(lease_seconds=600) as turn:
        await turn.append([user(), calls("a", "b")], CHAT)
        claims = await asyncio.gather(turn.start("a"), turn.start("a"), return_exceptions=True)
        await asyncio.gather(turn.record_output("a", "ok"), turn.record_output("b", "ok"))
        messages = (await turn.transcript(CHAT)).messages

    assert {type(claim) for claim in claims} == {turnlog.StartedCall, turnlog.AlreadyStarted}
    assert len(messages) == 4 and output("a") in messages
