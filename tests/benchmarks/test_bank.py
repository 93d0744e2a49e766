import pytest

from benchmarks.bank.ledger import Bank
from benchmarks.bank.run import RECOVERIES, faults, judge, run
from benchmarks.bank.worker import POINTS
from tests.support.chat import CHAT, calls, output, user

pytestmark = pytest.mark.quick_on_sqlite


@pytest.mark.slow
def test_the_log_agrees_with_the_bank_after_a_kill_at_each_point(db, tmp_path):
    counts = run(db.url, db.schema, Bank(tmp_path / "bank.db"), len(POINTS) * len(RECOVERIES))
    assert faults(counts) == []
    assert counts["job-redelivered"]["charged"] == len(POINTS)
    assert 2 <= counts["next-turn"]["charged"] <= 3
    assert counts["bank-away"]["read unknown"] >= 3


def test_the_judge_notices_each_fault(sqlite_db):
    with sqlite_db.connect() as store:
        paid, lost = store.conversation("paid"), store.conversation("lost")
        paid.append([user(), calls("a"), output("a", "ch_1")], CHAT)
        lost.append([user(), calls("a")], CHAT)
        lost.abort("a", "hanging")

        def found(chat, charges):
            return faults({"": judge(chat, charges)})

        assert found(paid, ["ch_1"]) == []
        assert found(paid, []) == found(paid, ["ch_2"]) == [": 1 log disagrees"]
        assert ": 1 charged twice" in found(paid, ["ch_1", "ch_2"])
        assert found(lost, []) == [": 1 unsettled", ": 1 read unknown"]
