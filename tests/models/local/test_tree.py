"""The prefix tree against the plainest definition: a node is a distinct prefix."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.models.local.tree import PrefixTree, split_into_micro_batches

sequences = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple), min_size=1)
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def prefixes_of(tree):
    found = {}
    for sequence, path in zip(tree.sequences, tree.paths, strict=True):
        for depth, node in enumerate(path):
            assert found.setdefault(node, sequence[: depth + 1]) == sequence[: depth + 1]
    return [found[node] for node in range(len(tree))]


@seeded
@given(sequences)
def test_each_distinct_prefix_is_one_node_and_sees_only_its_own_prefixes(rows):
    tree = PrefixTree(rows)
    prefixes = prefixes_of(tree)
    assert sorted(prefixes) == sorted({row[:end] for row in rows for end in range(1, len(row) + 1)})
    assert tree.tokens.tolist() == [prefix[-1] for prefix in prefixes]
    assert tree.depths.tolist() == [len(prefix) - 1 for prefix in prefixes]
    for node, prefix in enumerate(prefixes):
        ancestors = [
            other for other, sequence in enumerate(prefixes) if prefix[: len(sequence)] == sequence
        ]
        assert tree.seen_from(np.array([node])).tolist() == ancestors


@seeded
@given(sequences, sequences)
def test_nodes_are_matched_across_trees_by_prefix(rows, others):
    ours, theirs = PrefixTree(rows), PrefixTree(others)
    known = {prefix: node for node, prefix in enumerate(prefixes_of(theirs))}
    assert ours.nodes_in(theirs).tolist() == [known.get(prefix, -1) for prefix in prefixes_of(ours)]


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
