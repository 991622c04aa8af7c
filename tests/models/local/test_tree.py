"""The prefix tree against the plainest definition: a node is a distinct prefix."""

from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.models.local.tree import PrefixTree, in_passes, split_into_micro_batches, tree_size

sequences = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple), min_size=1)
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@seeded
@given(sequences, st.integers(1, 9))
def test_each_distinct_prefix_is_one_node_and_sees_only_its_own_prefixes(rows, budget):
    tree, prefixes = PrefixTree(rows), []
    passes = list(in_passes(tree.segments, budget))
    for tokens, path in (segment for together in passes for segment in together):
        for token, depth in zip(tokens, range(len(path) - len(tokens), len(path)), strict=True):
            assert path[depth] == len(prefixes)
            prefixes.append((*(prefixes[path[depth - 1]] if depth else ()), token))
        assert [prefixes[node] for node in path] == starts_of(prefixes[path[-1]])
    assert sorted(prefixes) == sorted({prefix for row in rows for prefix in starts_of(row)})
    assert len(tree) == tree_size(rows) == len(prefixes)
    for row, path in zip(rows, tree.paths, strict=True):
        assert [prefixes[node] for node in path] == starts_of(row)
    sizes = [sum(len(segment.tokens) for segment in together) for together in passes]
    assert set(sizes[:-1]) <= {budget} and 0 < sizes[-1] <= budget


def starts_of(row):
    return [row[:end] for end in range(1, len(row) + 1)]


@seeded
@given(sequences, st.integers(1, 30))
def test_passes_hold_every_sequence_once_and_stay_bounded(rows, budget):
    passes = split_into_micro_batches(rows, budget)
    assert sorted(index for indices in passes for index in indices) == list(range(len(rows)))
    for indices in passes:
        assert len(PrefixTree([rows[index] for index in indices])) <= max(budget, 4 * 7)


def test_a_family_moves_to_the_next_pass_whole():
    system = (0,) * 5
    rows = [system + (family,) * 40 + (turn,) * 5 for family in (1, 2, 3) for turn in range(4, 8)]
    assert split_into_micro_batches(rows, 130) == [list(range(8)), list(range(8, 12))]
    assert split_into_micro_batches(rows, 50) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
