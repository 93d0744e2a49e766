"""Crash turnlog's servers, reapers, workers and database under load, and check what survived."""

import argparse
import math
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from benchmarks.chaos import checker, evidence, faults
from benchmarks.chaos.cluster import CONFIGURATIONS, lacking
from benchmarks.chaos.hosts import BUGS
from benchmarks.chaos.run import Plan, run

CALLS, FAULTS, SHORT_CALLS = 300_000, 1000, 16_000  # over all configurations
KINDS = {fault.__name__.replace("_", "-"): fault for weights in faults.WEIGHTS.values() for fault in weights}
# The bugs that a run of all configurations plants at its end, each with the faults that bring it out.
TRIALS = {"dropped-riders": [], "ignored-outage": [faults.stop_all_servers]}


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--short", action="store_true", help="each kind of fault once in each configuration")
    parser.add_argument("--only", choices=CONFIGURATIONS, action="append", help="run this configuration; may repeat")
    parser.add_argument("--fault", choices=KINDS, action="append", help="cause only these faults, in turn; may repeat")
    parser.add_argument("--calls", type=int, help=f"at least this many in all (default {CALLS})")
    parser.add_argument("--faults", type=int, help=f"at least this many in all (default {FAULTS})")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plant", choices=BUGS, help="run with this bug, so that the checks should fail")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder in which to leave the evidence")
    options = parser.parse_args()
    options.configurations = list(dict.fromkeys(options.only or CONFIGURATIONS))
    if missing := {package for name in options.configurations for package in lacking(name)}:
        parser.error(f"Install Debian's {', '.join(sorted(missing))}, or choose a configuration with --only")
    for name in options.configurations:
        if absent := [kind for kind in options.fault or () if KINDS[kind] not in faults.WEIGHTS[name]]:
            parser.error(f"{name} has no fault {absent[0]}. Choose another configuration with --only")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists. Name a new folder")
    return options


def plan_for(configuration, options):
    share, chosen = len(options.configurations), [KINDS[kind] for kind in options.fault or ()]
    count = len(chosen or faults.WEIGHTS[configuration]) if options.short else math.ceil(FAULTS / share)
    if options.faults is not None:
        count = math.ceil(options.faults / share)
    dealt = (chosen * count)[:count] or faults.deal(
        configuration, count, random.Random(f"{options.seed} {configuration}")
    )
    calls = options.calls or (SHORT_CALLS if options.short else CALLS)
    return Plan(configuration, options.seed, math.ceil(calls / share), dealt, options.plant)


def main():
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the databases are stopped too
    root = options.keep.resolve() if options.keep else Path(tempfile.mkdtemp(prefix="turnlog-chaos-"))
    print(f"Seed {options.seed}. The evidence is in {root}, and stays there if the run fails.", flush=True)
    started = time.monotonic()
    totals = sum((attempt(plan_for(name, options), root / name) for name in options.configurations), Counter())
    caught = [] if options.plant or options.only else [is_caught(bug, options.seed, root) for bug in TRIALS]
    passed = not totals["violations"] and all(caught)
    print(
        f"{'PASSED' if passed else 'FAILED'}: {totals['faults']} faults over {totals['calls']:,} calls, "
        f"{totals['violations']} violations, {time.monotonic() - started:.0f} s."
    )
    if passed and not options.keep:
        shutil.rmtree(root)
    return 0 if passed else 1


def is_caught(bug, seed, root):
    """Plant a bug. It only does harm when requests meet in a certain way, so it gets longer runs until they do."""
    rule = BUGS[bug].caught_by
    for size in (1, 2, 4):
        plan = Plan("sqlite", seed, 2000 * size, TRIALS[bug] * size, bug, mends=False)
        if attempt(plan, root / f"{bug}-{size}", only=rule)[rule]:
            print(f"The checker caught the planted bug {bug}.", flush=True)
            return True
    print(f"The checker MISSED the planted bug {bug}.")
    return False


def attempt(plan, folder, only=None):
    """Run one configuration, print its report, and return its counts. `only` names the one rule that matters."""
    print(f"\n{plan.configuration}{f', with the planted bug {plan.bug}' if plan.bug else ''}", flush=True)
    folder.mkdir(parents=True)
    started = time.monotonic()

    def report(number, made):
        if number % 25 == 0:
            seconds = time.monotonic() - started
            print(f"  {number} of {len(plan.faults)} faults, {made:,} calls, {seconds:.0f} s", flush=True)

    try:
        complaint = run(plan, folder, report)
    except Exception:  # the other configurations can still be judged
        print(f"  BROKEN: the run did not reach its end.\n{traceback.format_exc()}", flush=True)
        return Counter(violations=1)
    print(f"  Checking, after {time.monotonic() - started:.0f} s", flush=True)
    histories = evidence.load(folder)
    violations = [found for found in checker.check(histories) if only in (None, found[0])]
    if complaint:
        violations.append(("turnlog_verify", "all", complaint))
    done, counts = Counter(fault.__name__.replace("_", " ") for fault in plan.faults), checker.count(histories)
    for listed in filter(None, (done, counts)):
        print("  " + ", ".join(f"{name} {number:,}" for name, number in sorted(listed.items())))
    broken = Counter()
    for rule, conversation, seen in violations:
        broken[rule] += 1
        if broken[rule] <= 3:
            print(f"  BROKEN {rule} in {conversation}: {seen}")
    print(f"  {len(violations)} violations, {time.monotonic() - started:.0f} s", flush=True)
    return broken + Counter(calls=counts["calls"], faults=done.total(), violations=len(violations))


if __name__ == "__main__":
    sys.exit(main())
