"""For tests of your own agent: a clock to move, and a crash at every step. docs/guides/testing.md is its manual."""

from turnlog.runner.providers.scripted import FunctionProvider
from turnlog.testing.clock import Clock
from turnlog.testing.trials import Trial, crash_at_every_step

__all__ = ["Clock", "FunctionProvider", "Trial", "crash_at_every_step"]
