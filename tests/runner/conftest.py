import anthropic
import openai
import pytest

import turnlog
from tests.runner.kit import Heard, Sleeps, add
from tests.runner.mock import Model
from tests.support.servers import serving
from turnlog.runner import Anthropic, Runner


@pytest.fixture(params=["asyncio", pytest.param("uvloop", marks=pytest.mark.slow)])
def anyio_backend(request):
    """uvicorn picks uvloop, so that is where most runners run."""
    return "asyncio", {"use_uvloop": request.param == "uvloop"}


@pytest.fixture
async def astore(sqlite_db, clock):
    async with turnlog.aconnect(sqlite_db.url, clock=clock) as opened:
        yield opened


@pytest.fixture
async def other(sqlite_db, astore, clock):
    """A second replica."""
    async with turnlog.aconnect(sqlite_db.url, clock=clock) as opened:
        yield opened


@pytest.fixture
def achat(astore):
    return astore.conversation("ticket/42")


@pytest.fixture
async def any_chat(store):
    """An async conversation on SQLite, on PostgreSQL and over HTTP."""
    return (await turnlog.AsyncStore(lambda: store)).conversation("ticket/42")


@pytest.fixture(scope="session")
def _served_model():
    model = Model()
    with serving(model.app) as model.url:
        yield model


@pytest.fixture
def model(_served_model):
    _served_model.script, _served_model.requests, _served_model.rejected = [], [], []
    _served_model.policy = None
    return _served_model


@pytest.fixture
async def ask(model, achat):
    """Run one turn on a script. The mock must have refused no request, unless the test says so."""
    clients = []

    async def ask(api, *script, broken=False, tools=(add,), resumes=False, **options):
        if api is Anthropic:
            clients.append(anthropic.AsyncAnthropic(base_url=model.url, api_key="test"))
        else:
            clients.append(openai.AsyncOpenAI(base_url=model.url + "/v1", api_key="test"))
        model.script, ask.heard, ask.sleeps = list(script), Heard(), Sleeps()
        runner = ask.runner = Runner(api("m", client=clients[-1]), tools, sleep=ask.sleeps, **options)
        await (runner.resume(achat, sink=ask.heard) if resumes else runner.run(achat, "Add.", sink=ask.heard))
        assert bool(model.rejected) == broken, model.rejected
        assert model.script == []
        return ask.heard.result

    yield ask
    for client in clients:
        await client.close()
