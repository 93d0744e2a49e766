"""Round trips to PostgreSQL: `python -m benchmarks.round_trips --help`."""

import os

from tests.support.offline import NO_TELEMETRY

os.environ.update(NO_TELEMETRY)
