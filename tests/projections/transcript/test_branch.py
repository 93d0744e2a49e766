import random

from turnlog.projections.transcript.branch import Branch, Jump


def live(branch, until):
    return [version for version in range(1, until + 1) if version in branch]


def test_a_rewind_restores_an_abandoned_branch_unless_it_is_of_format_1():
    first = Jump(5, 2)
    assert live(Branch([first]), 7) == [1, 2, 5, 6, 7]
    assert live(Branch([first, Jump(8, 4)]), 9) == [1, 2, 3, 4, 8, 9]
    assert live(Branch([first, Jump(8, 4, restores=False)]), 9) == [1, 2, 8, 9]


def test_a_branch_is_what_following_the_log_forwards_gives():
    for seed in range(500):
        rng, rewinds, branches = random.Random(seed), [], [[]]
        for version in range(1, 30):
            kept = branches[-1]
            if rng.random() < 0.25:
                rewinds.append(rewind := Jump(version, rng.randrange(version), rng.random() < 0.6))
                kept = branches[rewind.to_version] if rewind.restores else [v for v in kept if v <= rewind.to_version]
            branches.append([*kept, version])
        branch, after, until = Branch(rewinds), rng.randrange(30), rng.randrange(30)
        assert live(branch, 29) == branches[-1], seed
        spanned = [version for span, gap in branch.split(after, until) if gap is None for version in span]
        before = [version for version in branches[-1] if version <= until]
        counted = [version for version in before if version > branch.back(until, after)]
        assert counted == before[max(0, len(before) - after) :], seed
        assert spanned == [version for version in branches[-1] if after < version <= until], seed
