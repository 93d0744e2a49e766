"""Keeping someone else's list of messages in step with the log: the core of `chat.sync` and of every integration.

It is built on the store's operations alone, so it works alike embedded and remote.

| File | Job |
|---|---|
| `store_client`, `log_tail` | call the operations, and hold the steps and calls that were last read |
| `codec`, `provider_codec`, `chat_codec` | translate between a framework's messages and the log's |
| `step_forms`, `matching`, `alignment` | find which messages of a list the log has, by what they say or by their ids |
| `recorder` | writes messages, claims, outputs and aborts |
| `catching_up`, `output_forms` | store what no hook saw first, and compare a framework's outputs with the log's |
| `matched_list`, `list_refusals`, `list_branches`, `list_notices` | decide what a list given to `chat.sync` means |
| `list_sync`, `operation` | store what it means, and declare that operation |
| `history`, `session` | serve a framework that holds the whole list, and one that only adds to its end |
| `log_edits`, `amendments` | carry the log's edits into a framework's list, and a guardrail's into the log |
| `removals` | keep a framework's copy of redacted or erased text out of the log |
| `run` | what an integration's hooks call |
"""

from turnlog.history_sync.chat_codec import ChatCodec
from turnlog.history_sync.codec import Codec, HistoryItem
from turnlog.history_sync.history import Edits
from turnlog.history_sync.provider_codec import ProviderCodec
from turnlog.history_sync.run import HistorySync

__all__ = ["ChatCodec", "Codec", "Edits", "HistoryItem", "HistorySync", "ProviderCodec"]
