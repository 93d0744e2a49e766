"""Keeping someone else's list of messages in step with the log: the core of `chat.sync` and of every integration.

| File | Job |
|---|---|
| `codec`, `provider_codec`, `chat_codec` | translate between a framework's messages and the log's |
| `tail`, `view_cache` | read the log from its end, as far back as is asked for |
| `alignment` | finds what a history and the log have in common |
| `recorder` | writes: messages, claims, outputs and aborts |
| `history`, `session` | act on that, for an owner who holds the whole list, and for one who only adds to its end |
| `amendments` | follows a guard that redacts or removes stored messages |
| `reconciler` | what an integration's hooks call |
| `client` | the store's operations, embedded or remote. Nothing else here reaches the store |
"""

from turnlog.history_sync.chat_codec import ChatCodec
from turnlog.history_sync.codec import Codec, HistoryItem
from turnlog.history_sync.history import Edits
from turnlog.history_sync.provider_codec import ProviderCodec
from turnlog.history_sync.run import HistorySync

__all__ = ["ChatCodec", "Codec", "Edits", "HistoryItem", "HistorySync", "ProviderCodec"]
