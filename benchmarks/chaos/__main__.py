"""Crash turnlog's servers, reapers, workers and database under load, and check what survived."""

import argparse
import math
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.chaos import checker
from benchmarks.chaos.cluster import CONFIGURATIONS, lacking
from benchmarks.chaos.hosts import BUGS
from benchmarks.chaos.run import run

FULL, SHORT = (100_000, 300), (4_500, 24)  # calls and faults, over all configurations


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--short", action="store_true", help="each kind of fault once in each configuration")
    parser.add_argument("--only", choices=CONFIGURATIONS, action="append", help="run this configuration; may repeat")
    parser.add_argument("--calls", type=int, help=f"at least this many in all (default {FULL[0]})")
    parser.add_argument("--faults", type=int, help=f"at least this many in all (default {FULL[1]})")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plant", choices=BUGS, help="run with this bug, so that the checks should fail")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder in which to leave the evidence")
    options = parser.parse_args()
    configurations = list(dict.fromkeys(options.only or CONFIGURATIONS))
    if missing := next(filter(None, map(lacking, configurations)), None):
        parser.error(f"{missing} is not installed. Install Debian's package of that name, or choose with --only")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists. Name a new folder")
    calls, faults = SHORT if options.short else FULL
    calls, faults = options.calls or calls, faults if options.faults is None else options.faults
    root = options.keep.resolve() if options.keep else Path(tempfile.mkdtemp(prefix="turnlog-chaos-"))
    print(f"Seed {options.seed}. The evidence is in {root}, and stays there if the run fails.", flush=True)

    totals, share = Counter(), len(configurations)
    for name in configurations:
        totals += attempt(
            name, root / name, options.seed, math.ceil(calls / share), math.ceil(faults / share), options.plant
        )
    passed = not totals["violations"]
    if not options.plant and not options.only:
        bug = "skipped-version-check"
        caught = attempt("sqlite", root / "planted", options.seed, 300, 0, bug, shown=1)["nothing_lost"]
        print("The checker caught the planted bug." if caught else "The checker MISSED the planted bug.")
        passed = passed and bool(caught)
    print(
        f"{'PASSED' if passed else 'FAILED'}: {totals['faults']} faults over {totals['calls']:,} calls, "
        f"{totals['violations']} violations."
    )
    if passed and not options.keep:
        shutil.rmtree(root)
    return 0 if passed else 1


def attempt(configuration, folder, seed, calls, faults, bug, shown=3):
    """Run one configuration, print its report, and return its counts."""
    print(f"\n{configuration}{f', with the planted bug {bug}' if bug else ''}", flush=True)
    folder.mkdir(parents=True)
    started = time.monotonic()

    def report(number, made):
        if number % 10 == 0:
            print(f"  {number} of {faults} faults, {made:,} calls, {time.monotonic() - started:.0f} s", flush=True)

    done, complaint = run(configuration, folder, seed=seed, calls=calls, fault_count=faults, bug=bug, report=report)
    histories = checker.load(folder)
    violations, counts = checker.check(histories), checker.count(histories)
    if complaint:
        violations.append(("turnlog_verify", "all", complaint))
    for listed in filter(None, (done, counts)):
        print("  " + ", ".join(f"{name} {number:,}" for name, number in sorted(listed.items())))
    broken = Counter()
    for rule, conversation, seen in violations:
        broken[rule] += 1
        if broken[rule] <= shown:
            print(f"  BROKEN {rule} in {conversation}: {seen}")
    print(f"  {len(violations)} violations, {time.monotonic() - started:.0f} s", flush=True)
    return broken + Counter(calls=counts["calls"], faults=done.total(), violations=len(violations))


if __name__ == "__main__":
    sys.exit(main())
