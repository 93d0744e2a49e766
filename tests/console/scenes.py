"""A console to test, conversations for it to show, and a reader of its pages."""

import re
from html import unescape
from html.parser import HTMLParser

import httpx
import pytest

from tests.support.chat import CHAT, calls, user
from tests.support.servers import wait_until
from turnlog.client.embedded import Embedded
from turnlog.client.store import Store
from turnlog.services.api_keys import Keyring
from turnlog.services.context import Caller
from turnlog.services.operations import appends, children, turns, work
from turnlog.services.operations.base import Address


class Scene:
    """One tenant's backend, on an engine of its own, as another process would be."""

    def __init__(self, engine, tenant="default"):
        self.engine = engine
        self.keyring = Keyring(engine)
        self.backend = Embedded(engine, Caller(tenant, "backend", "admin"))
        self.store = Store(self.backend)

    def hang(self, id, *call_ids, name="charge", arguments="{}", **options):
        """Leave calls open, and return the conversation."""
        messages = [user(), calls(*call_ids or ["c1"], name=name, arguments=arguments)]
        appends.append(self.backend, Address(id), format=CHAT, messages=messages, **options)
        return self.store.conversation(id)

    def doubt(self, id, **options):
        """Leave the call `c1` aborted with an unknown outcome, and return the conversation."""
        chat = self.hang(id, **options)
        chat.abort("c1", "hanging")
        return chat

    def begin(self, id, **options):
        """Begin a turn that sends no heartbeat, and return its id."""
        return turns.begin_turn(self.backend, Address(id), **options).turn_id

    def send(self, id, text="Hello.", agent="support", **options):
        return self.store.conversation(id).send([user(text)], CHAT, agent=agent, **options)

    def take_up(self, id, agent="support", **options):
        """Take an answer up as a worker that sends no heartbeat. Returns the turn's id, if one was due."""
        turn = work.take_up(self.backend, Address(id), agent=agent, **options).turn
        return turn and turn.turn_id

    def leave(self, id, turn_id, error=None):
        turns.leave_turn(self.backend, Address(id, turn_id), error=error)

    def give_up(self, id, error="It is down.", agent="support"):
        """Send a message, and give its answer up at the first try."""
        self.send(id, agent=agent)
        work.give_up(self.backend, Address(id, self.take_up(id, agent)), error=error)

    def delegate(self, id, child, agent="support"):
        """Leave the call `c1` waiting for a sub-agent, whose `c2` waits for a person. Returns the key of `c2`."""
        self.send(id, agent=agent)
        turn_id = self.take_up(id, agent)
        self.hang(id, name="ask_billing", turn_id=turn_id, waiting=["c1"])
        children.call_child(self.backend, Address(id, "c1"), turn_id=turn_id, child=child)
        turns.end_turn(self.backend, Address(id, turn_id))
        return self.hang(child, "c2", waiting=["c2"]).call("c2").key


class Page(HTMLParser):
    """A page's text, its links by their text and label, and the fields of each action's first form."""

    def __init__(self, response):
        super().__init__()
        self.status, self.html, self.url = response.status_code, response.text, response.url
        self.links, self.forms, self._pieces, self._form, self._link = {}, {}, [], {}, None
        self.bound = {}  # the whole names of the fields that are bound to a subject, by their own name
        self.feed(self.html)
        self.text = " ".join(" ".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self._form = {}
            if given.get("method") == "post":
                self.forms.setdefault(given["action"], self._form)
        elif tag == "input" and (given.get("type") == "hidden" or given.get("name", "").startswith("tick@")):
            self._form[given["name"]] = given["value"]
        if "@" in given.get("name", ""):
            self.bound.setdefault(given["name"].partition("@")[0], {})[given["name"]] = None
        self._link = given["href"] if tag == "a" else None
        if self._link and "aria-label" in given:
            self.links[given["aria-label"]] = self._link

    @property
    def sample(self):
        """The command that the page offers to copy."""
        return unescape(re.search(r"<pre[^>]*><code>(.*?)</code>", self.html, re.DOTALL)[1])

    def handle_data(self, data):
        self._pieces.append(data)
        if self._link:
            self.links[data], self._link = self._link, None


class Visitor:
    """Uses the console as a browser would, by its links and forms."""

    def __init__(self, url):
        self.http = httpx.Client(base_url=url, follow_redirects=True, timeout=60, verify=False)  # no TLS

    def open(self, path="/", **query):
        return Page(self.http.get(path, params=query or None))

    def submit(self, page, action, headers=None, **fields):
        """A field's own name, such as `note`, stands for the first that the page has, such as `note@1f…`."""
        fields = {next(iter(page.bound.get(name, [name]))): value for name, value in fields.items()}
        return Page(self.http.post(action, data=page.forms[action] | fields, headers=headers))

    def upload(self, export):
        action = "/console/export"
        return Page(self.http.post(action, data=self.open(action).forms[action], files={"file": ("bank.csv", export)}))

    def repair(self, preview, **fields):
        """Confirm a preview, and reload as the page would until the repair has ended."""
        address = self.submit(preview, "/console/repair", **fields).url
        return wait_until(lambda: 'http-equiv="refresh"' not in (page := self.open(address)).html and page)

    def sign_in(self, key, path="/console/sign-in"):
        return self.submit(self.open(path), "/console/sign-in", key=key)


# For what no database has a say in.
on_one_database = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
