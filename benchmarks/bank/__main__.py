"""Kill workers at each point around a charge, and check that the log ends up agreeing with the bank.

    python -m benchmarks.bank [--kills 1000] [--only sqlite|postgres]

It exits with 1 if an order is charged twice, the log disagrees with the bank, a call stays unsettled, or the model
reads "unknown" though the bank could be asked.
"""

import argparse
import sys
import tempfile

from benchmarks.bank.ledger import Bank
from benchmarks.bank.run import COLUMNS, faults, run
from benchmarks.peers.places import places

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000, help="on each database")
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    options, found = parser.parse_args(), []
    for database in [options.only] if options.only else ["sqlite", "postgres"]:
        with places(database) as new_place, tempfile.TemporaryDirectory() as folder:
            counts = run(new_place().url, None, Bank(f"{folder}/bank.db"), options.kills)
        print(f"\n| {database} | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
        for recovery, row in counts.items():
            print(f"| {recovery} | {' | '.join(str(row[column]) for column in COLUMNS)} |", flush=True)
        found += faults(counts)
    sys.exit("\n".join(found) or 0)
