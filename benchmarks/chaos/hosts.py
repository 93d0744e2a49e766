"""What runs in a child process: turnlog's own command line, on a clock that can be skewed, perhaps with a bug."""

import multiprocessing
import os
import sys
import threading
import time

from benchmarks.chaos.bugs import BUGS, wrap


def enter(log, target, *arguments):
    """Run `target` with its output in `log`, and never outlive the harness."""
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    threading.Thread(target=lambda: (multiprocessing.parent_process().join(), os._exit(1)), daemon=True).start()
    target(*arguments)


def run_turnlog(arguments, skew=None, bug=None):
    from turnlog.cli.main import main

    for name in [name for name in os.environ if name.startswith("TURNLOG_")]:
        del os.environ[name]
    if skew is not None:
        for name, unit in (("time", 1), ("time_ns", 10**9), ("monotonic_ns", 10**9)):
            wrap(time, name, lambda real, unit=unit: real() + skew.value * unit)
    if bug is not None:
        BUGS[bug].plant()
    sys.argv = ["turnlog", *arguments]
    main()
