"""Holding a bank's export against the calls in doubt, for the console and for `turnlog settle --from`.

`export_text.py` reads the file, `wording.py` looks for words of success or failure, and `matching.py` says what the
file shows of each call. Nothing here writes, and no line of an export is stored: it is full of other people's data.
"""
