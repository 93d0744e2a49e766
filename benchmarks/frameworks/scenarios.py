"""The scenarios. Each returns what it observed, in words."""

import multiprocessing
import os
import signal
import sqlite3
import time
from contextlib import closing

import turnlog

PROCESSES = multiprocessing.get_context("forkserver")
PATIENCE = 180  # seconds, for anything that is expected to happen


def handle(*arguments):
    from benchmarks.frameworks import apps

    apps.handle(*arguments)


class Trial:
    """One conversation, with one framework."""

    def __init__(self, framework, module, folder, model, store_url):
        self.fields = {"framework": framework, "module": module, "folder": folder}
        self.fields |= {"model_url": model.url, "store_url": store_url}
        self.conversation_id = f"adk/support/ada/{folder.name}" if framework == "ADK" else folder.name
        self.folder, self.model, self.store_url = folder, model, store_url
        self.processes = []

    def start(self, text, **options):
        reports, report = PROCESSES.Pipe(duplex=False)
        process = PROCESSES.Process(target=handle, args=(self.fields | {"options": options}, text, report))
        process.start()
        report.close()
        process.reports = reports
        self.processes.append(process)
        return process

    def outcome(self, process):
        if not process.reports.poll(PATIENCE):
            raise TimeoutError("A request never ended.")
        name, text = process.reports.recv()
        if name and os.environ.get("VERBOSE"):
            print(f"{self.folder.name}: {name}: {text}")
        return name

    def send(self, text):
        """Run a request to its end, after any lease that is left. Returns the name of its error, or None."""
        return self.outcome(self.start(text, on_busy="wait", wait_seconds=PATIENCE))

    def count(self, effect):
        effects = self.folder / "effects"
        return effects.read_text().split().count(effect) if effects.exists() else 0

    def start_hanging(self, lease_seconds):
        """Start a request whose `charge` has finished, and whose `hang` has not."""
        process = self.start("call charge hang", lease_seconds=lease_seconds)
        deadline = time.monotonic() + PATIENCE
        while not (self.count("charge") and self.count("hang") and self._charge_is_stored()):
            if process.reports.poll(0.02) or time.monotonic() > deadline:
                raise RuntimeError(f"The tools never ran: {process.reports.poll() and process.reports.recv()}")
        if self.store_url is None:
            time.sleep(0.5)  # for the framework to save what it can
        return process

    def freeze(self, process):
        with closing(sqlite3.connect(self.folder / "framework.db", timeout=PATIENCE)) as db:
            db.execute("BEGIN IMMEDIATE")  # it must not be frozen with the lock in its hand
            os.kill(process.pid, signal.SIGSTOP)

    def release(self):
        (self.folder / "release").touch()

    def close(self):
        for process in self.processes:
            process.kill()
            process.join()

    def _charge_is_stored(self):
        if self.store_url is None:
            return True
        with turnlog.connect(self.store_url) as store:
            return bool(store.calls(conversation_id=self.conversation_id, state="answered").calls)


def failed(error):
    return "the model rejects the history" if error == "rejected" else f"`{error}`"


def times(count):
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count} times")


def killed(trial):
    """SIGKILL, then a new message"""
    trial.start_hanging(lease_seconds=1).kill()
    if error := trial.send("Was I charged?"):
        return failed(error)
    charge, hang = trial.model.outputs("charge"), trial.model.outputs("hang")
    if not charge:
        return "both calls and the charge vanish"
    if len(charge) != 1 or "charged 42" not in charge[0]:
        return "the charge is reported as not completed"
    return "the charge's result is kept; `hang` is " + ("unknown" if "outcome is unknown" in hang[0] else "misreported")


def at_once(trial):
    """Two requests at once"""
    first = trial.start_hanging(lease_seconds=600)
    error = trial.outcome(trial.start("call charge"))
    trial.release()
    trial.outcome(first)
    after = trial.send("Anything else?")
    if error == "TurnInProgress":
        seen = ["the second is refused"]
    else:
        seen = [f"the second fails: {failed(error)}" if error else "both run"]
    seen.append(f"charged {times(trial.count('charge'))}")
    if after:
        seen.append(f"then {failed(after)}")
    elif not error and trial.model.heard("call charge") < 2:
        seen.append("the second's messages are lost")
    return "; ".join(seen)


def late(trial):
    """A result after its repair"""
    first = trial.start_hanging(lease_seconds=1)
    trial.freeze(first)
    error = trial.send("Was I charged?")
    trial.release()
    os.kill(first.pid, signal.SIGCONT)
    trial.outcome(first)
    if error:
        return f"no repair: {failed(error)}"
    if error := trial.send("And now?"):
        return failed(error)
    outputs = trial.model.outputs("hang")
    if not trial.model.heard("Was I charged?"):
        return "the late run overwrites the newer message"
    if len(outputs) == 1 and "unknown" in outputs[0] and trial.model.heard("hang finished") == 1:
        return "one output, and a notice"
    return "the calls land after the newer message" if "hang finished" in "".join(outputs) else "the result is lost"


def approved_twice(trial):
    """An approval, sent twice"""
    errors = [trial.send("call refund"), trial.send(None)]
    if any(errors):
        raise RuntimeError(f"A plain approval failed: {errors}")
    trial.send(None)
    after = trial.send("Thanks.")
    return f"refunds {times(trial.count('refund'))}" + (f"; then {failed(after)}" if after else "")


def approved_late(trial):
    """An approval, after a new message"""
    trial.send("call refund")
    if error := trial.send("Never mind."):
        return f"the new message fails: {failed(error)}"
    told = any("was not run" in output for output in trial.model.outputs("refund"))
    trial.send(None)
    return "refunds all the same" if trial.count("refund") else "no refund" + "; the model is told so" * told


def retried(trial):
    """A retried append"""
    trial.model.down = True
    trial.send("Where is my order?")
    trial.model.down = False
    if error := trial.send("Where is my order?") or trial.send("Thanks."):
        return failed(error)
    counts = {trial.model.heard("Where is my order?")}
    if trial.store_url:
        with turnlog.connect(trial.store_url) as store:
            events = store.conversation(trial.conversation_id).events()
        counts.add(sum(event.data.get("role") == "user" for event in events) - 1)
    return f"stored {' and '.join(map(times, sorted(counts)))}"


SCENARIOS = [killed, at_once, late, approved_twice, approved_late, retried]
