"""How `turnlog check` scales with a file's size, in time and memory.

    python benchmarks/check_file.py [--megabytes 100] [--runs 3] [--shape array]

The history is a hard one for memory: short messages, text beyond Latin-1, and a fault in every 50th turn.
"""

import argparse
import itertools
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHAPES = {  # what stands before, between and after the messages
    "array": ("[", ",", "]"),
    "body": ('{"model":"m","messages":[', ",", "]}"),
    "lines": ("", "\n", "\n"),
}


def turn(number):
    ids = [f"call_{number:020x}_{side}" for side in "ab"]
    function = {"name": "find_order", "arguments": json.dumps({"order": number, "fields": ["status", "parcel"]})}
    yield {"role": "user", "content": f"Where is order {number}? It was to come on Friday, and I need it soon. 📦"}
    yield {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function} for id in ids]}
    for id in ids if number % 50 else ids[:1]:
        yield {"role": "tool", "tool_call_id": id, "content": f"Order {number} left the depot at 09:15. " * 4}
    yield {"role": "assistant", "content": f"Order {number} left the depot this morning, and should come tomorrow."}


def write_history(path, shape, size):
    before, between, after = (text.encode() for text in SHAPES[shape])
    with path.open("wb") as file:
        for number in itertools.count():
            texts = (json.dumps(message, ensure_ascii=False, separators=(",", ":")) for message in turn(number))
            file.write((between if number else before) + between.join(text.encode() for text in texts))
            if file.tell() >= size:
                break
        file.write(after)
    return path


def run(*arguments, status):
    """Run Python, and return the seconds that it took and its peak resident bytes."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, ended, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ended)
    if process.returncode != status:
        sys.exit(f"{arguments} exited with {process.returncode}, not {status}")
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def check(path):
    return run("-m", "turnlog", "check", path, status=1)


def alternate(runs, *measures):
    """Take turns, so that a change in the machine's load falls on all. Gives each one's median time and top memory."""
    rounds = [[measure() for measure in measures] for _ in range(runs)]
    return [(statistics.median(s for s, _ in seen), max(m for _, m in seen)) for seen in zip(*rounds, strict=True)]


def scaling(folder, shape, megabytes, runs):
    small = write_history(folder / "small.json", shape, megabytes * 100_000)
    large = write_history(folder / "large.json", shape, megabytes * 1_000_000)
    (short, _), (long, memory) = alternate(runs, lambda: check(small), lambda: check(large))
    print(f"{shape}: {megabytes / 10:g} MB in {short:.2f} s; {megabytes} MB in {long:.2f} s and {memory / 1e6:.0f} MB")
    print(f"  time for ten times the size: {long / short:.1f}x")
    print(f"  peak memory against the file's size: {memory / large.stat().st_size:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=100, help="the large file; the small one is a tenth")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--shape", choices=SHAPES, action="append", help="all three unless given")
    options = parser.parse_args()
    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        for shape in options.shape or SHAPES:
            scaling(Path(folder), shape, options.megabytes, options.runs)


if __name__ == "__main__":
    main()
