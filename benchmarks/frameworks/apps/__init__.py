"""One small support agent in each framework. Each request is a process of its own, so that it can be killed.

Each module has `run(setup, store, text)`. `text` is a user's message, or None to approve the refund from the state that
was saved when the run paused.
"""

import asyncio
import importlib
import logging
import os
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from openai import AsyncOpenAI
from openai.resources import chat, responses  # noqa: F401  (loaded once, before the fork)

import turnlog


@dataclass
class Setup:
    framework: str
    module: str
    folder: Path
    model_url: str
    store_url: str | None  # None runs without turnlog
    options: dict  # of the turn

    def did(self, effect):
        with (self.folder / "effects").open("a") as effects:
            print(effect, file=effects)

    def tools(self):
        def charge() -> str:
            """Charge the card."""
            self.did("charge")
            return "charged 42"

        def hang() -> str:
            """Take a long time."""
            self.did("hang")
            while self.folder.exists() and not (self.folder / "release").exists():
                time.sleep(0.02)
            return "hang finished"

        def refund() -> str:
            """Refund the order, which needs an approval."""
            self.did("refund")
            return "refunded"

        return charge, hang, refund

    def client(self):
        return AsyncOpenAI(base_url=self.model_url, api_key="none", max_retries=0)


def handle(fields, text, report):
    """Run one request, and report the name and the text of its error, if it has one."""
    setup = Setup(**fields)
    if not os.environ.get("VERBOSE"):
        logging.disable()
    try:
        with turnlog.connect(setup.store_url) if setup.store_url else nullcontext() as store:
            asyncio.run(importlib.import_module(setup.module).run(setup, store, text))
    except Exception as error:
        while isinstance(error.__cause__, turnlog.TurnlogError):  # ADK and Strands wrap what a hook raises
            error = error.__cause__
        report.send(("rejected" if getattr(error, "status_code", None) == 400 else type(error).__name__, str(error)))
    else:
        report.send((None, ""))
