"""A reader of the notification log. It writes down each event that it is given, in the order given."""

import json
import time

from benchmarks.chaos.caller import Caller, Site, open_journal
from benchmarks.chaos.evidence import fingerprint


def follow(ports, folder, tally):
    caller, position = Caller("follower", Site(ports, open_journal(folder / "follower.pages"), tally)), 0
    while True:
        outcome = caller.send("GET", f"/v1/events?after={position}&limit=1000")
        if outcome["status"] == 200:
            page = json.loads(outcome["answer"])
            events = [(e["position"], e["conversation_id"], e["version"], fingerprint(e)) for e in page["events"]]
            caller.note(after=position, events=events)
            position = page["position"]
        else:
            events = []
            caller.note(after=position, events=events, refusal=outcome)
        tally.empty_pages.value += not events
        if len(events) < 1000:
            time.sleep(0.2)
