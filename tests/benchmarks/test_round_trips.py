"""The most round trips to PostgreSQL that each piece of work may take. These are counts, and no timings."""

from contextlib import closing

import psycopg
import pytest

from benchmarks.round_trips.counting import count_trips
from benchmarks.round_trips.work import WORK
from tests.support.mock_model import MockModel
from tests.support.postgres import PostgresServer, find_binaries
from tests.support.tcp_proxy import RoundTripProxy

RUNS = 6  # enough for one of them to store a rendering


@pytest.fixture(scope="module")
def server():
    """One of its own, since the server of the other tests may have TLS, a pooler or Citus."""
    if not find_binaries():
        pytest.skip("These tests need PostgreSQL's server binaries.")
    with PostgresServer() as started:
        yield started


@pytest.fixture
def proxy(server):
    with closing(RoundTripProxy(server.port)) as opened:
        yield opened


@pytest.fixture
def url(server, proxy):
    return server.url.replace(f":{server.port}/", f":{proxy.port}/")


@pytest.mark.parametrize("delay", [0, 0.001])
def test_the_proxy_counts_each_statement_however_large_and_no_handshake(proxy, url, delay):
    proxy.delay, text = delay, "".join(map(str, range(200_000)))
    with psycopg.connect(url, autocommit=True) as connection:
        assert proxy.trips == 0
        connection.execute("SELECT 1; SELECT 2")
        assert connection.execute("SELECT %s::text", [text]).fetchone() == (text,)

    assert proxy.trips_when_quiet() == 2


@pytest.mark.parametrize("work", WORK, ids=lambda work: work.runs.__name__)
def test_work_keeps_to_its_round_trips(work, proxy, url, clock):
    # On the real clock, a writer that a busy machine holds up has to ask for the time again.
    with MockModel() as model:
        counts = count_trips(work.runs, proxy, url, model.url, RUNS, schema=work.runs.__name__, clock=clock)

    assert 0 < max(counts) <= work.most_trips, counts
