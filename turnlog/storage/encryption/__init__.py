"""Encryption at rest. It stands between the store and its database, so nothing above it knows of it.

| File | Job |
|---|---|
| `master_keys.py` | Reading the keys that a process is given |
| `columns.py` | Which cells are encrypted, and the place that each is bound to |
| `ciphers.py` | What is done to one value |
| `key_store.py` | Where the keys are kept, and how one is made, wrapped and destroyed |
| `rows.py` | Encrypting what is written, and decrypting what a statement gives |
| `database.py` | The database and the transaction that do so for every statement |
| `opening.py` | Checking a process's keys against its database, and turning encryption on |
| `conversion.py` | Encrypting what is in clear, and rotating the master key |

Only `master_keys.py` can be imported without the package `cryptography`.
"""
