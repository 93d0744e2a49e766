"""Crash turnlog's servers, reapers, workers and database under load, and check what survived."""

import argparse
import itertools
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

from benchmarks.chaos import faults
from benchmarks.chaos.bugs import BUGS
from benchmarks.chaos.cluster import CONFIGURATIONS, lacking
from benchmarks.chaos.run import Plan, run
from benchmarks.chaos.workloads import WORKLOADS

KINDS = {
    fault.__name__.replace("_", "-"): fault
    for workload in WORKLOADS.values()
    for weights in workload.weights.values()
    for fault in weights
}


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--short", action="store_true", help="a few faults in each configuration, each kind once")
    parser.add_argument("--workload", choices=WORKLOADS, help="run only this one")
    parser.add_argument("--only", choices=CONFIGURATIONS, action="append", help="run this configuration; may repeat")
    parser.add_argument("--fault", choices=KINDS, action="append", help="cause only these faults, in turn; may repeat")
    for name, workload in WORKLOADS.items():
        text = f"at least this many in all, for the {name} (default {workload.size})"
        parser.add_argument(f"--{workload.unit}", type=int, help=text)
    parser.add_argument("--faults", type=int, help="at least this many in all, for each workload")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plant", choices=BUGS, help="run with this bug, so that the checks should fail")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder in which to leave the evidence")
    options = parser.parse_args()
    options.configurations = list(dict.fromkeys(options.only or CONFIGURATIONS))
    if missing := {package for name in options.configurations for package in lacking(name)}:
        parser.error(f"Install Debian's {', '.join(sorted(missing))}, or choose a configuration with --only")
    planted_in = options.plant and BUGS[options.plant].workload
    if planted_in and options.workload not in (None, planted_in):
        parser.error(f"{options.plant} is a bug for the workload {planted_in}")
    options.workloads = [only] if (only := options.workload or planted_in) else list(WORKLOADS)
    for workload, name in itertools.product(options.workloads, options.configurations):
        if absent := [kind for kind in options.fault or () if KINDS[kind] not in WORKLOADS[workload].weights[name]]:
            parser.error(f"The {workload} on {name} have no fault {absent[0]}. Choose with --workload and --only")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists. Name a new folder")
    return options


def plan_for(name, configuration, options):
    workload, share = WORKLOADS[name], len(options.configurations)
    chosen, chance = [KINDS[kind] for kind in options.fault or ()], random.Random(f"{options.seed} {configuration}")
    weights = workload.weights[configuration]
    if options.faults is not None:
        count = math.ceil(options.faults / share)
    elif options.short:
        weights = {fault: weights[fault] for fault in workload.short_faults[configuration]}
        count = len(chosen or weights)
    else:
        count = math.ceil(workload.faults / share)
    dealt = (chosen * count)[:count] or faults.deal(weights, count, chance)
    size = getattr(options, workload.unit) or (workload.short_size if options.short else workload.size)
    return Plan(configuration, options.seed, math.ceil(size / share), dealt, options.plant, workload=name)


def main():
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the databases are stopped too
    root = options.keep.resolve() if options.keep else Path(tempfile.mkdtemp(prefix="turnlog-chaos-"))
    print(f"Seed {options.seed}. The evidence is in {root}, and stays there if the run fails.", flush=True)
    passed = all([passes(name, options, root / name) for name in options.workloads])  # noqa: C419 (each must run)
    if passed and not options.keep:
        shutil.rmtree(root)
    return 0 if passed else 1


def passes(name, options, folder):
    """Run one workload in each configuration, and then with its planted bugs."""
    workload, started = WORKLOADS[name], time.monotonic()
    plans = [plan_for(name, configuration, options) for configuration in options.configurations]
    totals = sum((attempt(plan, folder / plan.configuration) for plan in plans), Counter())
    trials = [] if options.plant or options.only else workload.trials
    missed = [bug for bug in trials if not is_caught(bug, options.seed, folder)]
    passed = not (totals["violations"] or missed)
    print(f"\nIn all, without the planted bugs: {_listed(totals)}" if trials else "")
    print(
        f"{'PASSED' if passed else 'FAILED'} {name}: {totals['faults']} faults over {totals[workload.unit]:,} "
        f"{workload.unit}, {totals['violations']} violations, {time.monotonic() - started:.0f} s.",
        flush=True,
    )
    return passed


def is_caught(bug, seed, folder):
    """Plant a bug. It only does harm when requests meet in a certain way, so it gets longer runs until they do."""
    _, rule, name = BUGS[bug]
    workload = WORKLOADS[name]
    for size in (1, 2, 4):
        plan = Plan("sqlite", seed, workload.trial_size * size, workload.trials[bug] * size, bug, False, name)
        if attempt(plan, folder / f"{bug}-{size}", only=rule)[rule]:
            print(f"The checker caught the planted bug {bug}.", flush=True)
            return True
    print(f"The checker MISSED the planted bug {bug}.")
    return False


def attempt(plan, folder, only=None):
    """Run one configuration, print its report, and return its counts. `only` names the one rule that matters."""
    workload, planted = WORKLOADS[plan.workload], f", with the planted bug {plan.bug}" if plan.bug else ""
    print(f"\n{plan.workload} on {plan.configuration}{planted}", flush=True)
    folder.mkdir(parents=True)
    started = time.monotonic()

    def report(number, made):
        if number % 25 == 0:
            seconds = time.monotonic() - started
            print(f"  {number} of {len(plan.faults)} faults, {made:,} {workload.unit}, {seconds:.0f} s", flush=True)

    try:
        complaint = run(plan, folder, report)
    except Exception:  # the other configurations can still be judged
        print(f"  BROKEN: the run did not reach its end.\n{traceback.format_exc()}", flush=True)
        return Counter(violations=1)
    print(f"  Checking, after {time.monotonic() - started:.0f} s", flush=True)
    histories = workload.load(folder)
    violations = [found for found in workload.checker.check(histories) if only in (None, found[0])]
    if complaint:
        violations.append(("turnlog_verify", "all", complaint))
    done = Counter(fault.__name__.replace("_", " ") for fault in plan.faults)
    counts = workload.checker.count(histories)
    for listed in filter(None, (done, counts)):
        print(f"  {_listed(listed)}")
    broken = Counter()
    for rule, conversation, seen in violations:
        broken[rule] += 1
        if broken[rule] <= 3:
            print(f"  BROKEN {rule} in {conversation}: {seen}")
    print(f"  {len(violations)} violations, {time.monotonic() - started:.0f} s", flush=True)
    return broken + counts + Counter(faults=done.total(), violations=len(violations))


def _listed(counts):
    return ", ".join(f"{name} {number:,}" for name, number in sorted(counts.items()))


if __name__ == "__main__":
    sys.exit(main())
