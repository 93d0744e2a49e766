"""A read model of your own: a table of refunds, kept up to date by eventsourcing's `ProjectionRunner`.

    python examples/refunds_projection.py

The table and the position in the log commit together, so each event counts once, across any restart.
"""

import tempfile
from pathlib import Path

from eventsourcing.projection import Projection, ProjectionRunner
from eventsourcing.sqlite import SQLiteTrackingRecorder
from eventsourcing.utils import get_topic

import turnlog
from turnlog import events
from turnlog.application import Conversations

CALL = "conversation = ? AND call = ?"


class RefundsTable(SQLiteTrackingRecorder):
    def construct_create_table_statements(self):
        create = "CREATE TABLE IF NOT EXISTS refunds (conversation, call, status, PRIMARY KEY (conversation, call))"
        return [*super().construct_create_table_statements(), create]

    def change(self, tracking, sql=None, *values):
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            if sql is not None:
                cursor.execute(sql, values)

    def rows(self):
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("SELECT conversation, status FROM refunds ORDER BY rowid")
            return [tuple(row) for row in cursor.fetchall()]


class Refunds(Projection[RefundsTable]):
    topics = tuple(
        get_topic(event)
        for event in (
            events.ToolCallIssued,
            events.ToolOutputRecorded,
            events.LateOutputRecorded,
            events.ToolCallAborted,
            events.CallSettled,
            events.Forked,
            events.ConversationErased,
        )
    )

    def process_event(self, event, tracking):
        def set_status(status):
            self.view.change(
                tracking, f"UPDATE refunds SET status = ? WHERE {CALL}", status, event.originator_id, event.key
            )

        match event:
            case events.ToolCallIssued(name="refund"):
                self.view.change(tracking, "INSERT INTO refunds VALUES (?, ?, 'open')", event.originator_id, event.key)
            case events.ToolOutputRecorded() | events.LateOutputRecorded():
                set_status("failed" if event.is_error else "done")
            case events.ToolCallAborted():
                set_status(event.outcome)
            case events.CallSettled():
                set_status("done" if event.ran else "not_run")
            case events.Forked() | events.ConversationErased():  # a fork's earlier events were copies
                self.view.change(tracking, "DELETE FROM refunds WHERE conversation = ?", event.originator_id)
            case _:
                self.view.change(tracking)


def follow(url, table_file, schema=""):
    env = {
        "TURNLOG_DB": url,
        "TURNLOG_DB_SCHEMA": schema,
        "REFUNDS_PERSISTENCE_MODULE": "eventsourcing.sqlite",
        "REFUNDS_SQLITE_DBNAME": str(table_file),
    }
    return ProjectionRunner(application_class=Conversations, projection_class=Refunds, view_class=RefundsTable, env=env)


def main():
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/chat.db"
        with turnlog.connect(url) as store, follow(url, Path(folder, "refunds.db")) as runner:
            call = {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
            for ticket, finishes in (("ticket-1", True), ("ticket-2", False)):
                with store.conversation(ticket).turn() as turn:
                    turn.append([{"role": "assistant", "tool_calls": [call]}], format="openai-chat")
                    if finishes:
                        turn.record_output("call_1", "Refunded.")
            abort = next(event for event in store.events().events if event.type == "ToolCallAborted")
            runner.wait(abort.position, timeout=30)
            for conversation, status in runner.view.rows():
                print(conversation, status)


if __name__ == "__main__":
    main()
