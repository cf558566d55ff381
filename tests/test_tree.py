import dendropy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import shared_lengths
from scipy.cluster.hierarchy import linkage

from taskgrove import InputError, Tree
from taskgrove.datasets._labels import label
from taskgrove.models import _shape
from taskgrove.models._coalescent import ladder
from taskgrove.models._consensus import consensus
from taskgrove.models._paths import shared_paths

NAMES = st.lists(st.text(min_size=1).map(label).filter(bool), min_size=2, max_size=8, unique=True)


def random_tree(names, seed=0):
    points = np.random.default_rng(seed).normal(size=(len(names), 2))
    return Tree.from_merges(linkage(points, "average"), names)


def clade(letters):
    return frozenset(letters)


@given(NAMES)
def test_newick_keeps_any_name(names):
    tree = random_tree(names)
    again = Tree.from_newick(tree.to_newick())
    assert again == tree
    assert set(again.labels) == set(names)
    assert again.clades() == tree.clades()


def test_another_library_reads_our_newick():
    names = [
        "a,b (c):d'",
        "<script>",
        "Zürich/東京",
        "two words",
        "under_score",
        "[x]",
        "=1+1",
        "03",
    ]
    tree = random_tree(names)
    theirs = dendropy.Tree.get(data=tree.to_newick(), schema="newick")
    taxa = [theirs.taxon_namespace.get_taxon(name) for name in tree.labels]
    distance = theirs.phylogenetic_distance_matrix()
    shared = shared_paths([tree._edges])
    assert_allclose(
        [[distance(a, b) for a in taxa] for b in taxa], 2 * (shared[0, 0] - shared), atol=1e-12
    )


def test_reads_comments_spaces_and_support():
    tree = Tree.from_newick(
        "[&R] ( ('a b':1e-1, c_d : .1)95:2[x],\n (3.0:1,4:1,5:1)40:0.5 )top:9;\n"
    )
    assert tree.clades() == {clade(["a b", "c_d"]): 0.95, clade("345"): 0.4}


def test_a_tree_without_lengths_is_level_with_mean_height_one():
    shared = shared_paths([Tree.from_newick("((a,b),c)")._edges])
    assert_allclose(shared, [[1.2, 0.6, 0], [0.6, 1.2, 0], [0, 0, 1.2]])


def test_a_deep_tree_needs_no_recursion():
    tree = Tree.from_merges(ladder(np.arange(1.0, 3000)), range(3000))
    assert Tree.from_newick(tree.to_newick()) == tree


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a tree"),
        ("tree.nwk", "expected a tree"),
        ("((a,b),c;", "never closed"),
        ("(a,b));", r"unexpected '\)'"),
        ("(a,b);(c,d);", "unexpected ';'"),
        ("(a,,b);", "no name"),
        ("(a,' ');", "no name"),
        ("(New York,b);", "quote a name"),
        ("('a,b);", "no partner"),
        ("(a:-1,b:1);", "not negative"),
        ("(a:nan,b:1);", "must be a number"),
        ("(a:1,b);", "Without one: 'b'"),
        ("(3,3.0);", "more than one leaf called '3'"),
    ],
)
def test_bad_newick_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Tree.from_newick(text)


@pytest.mark.parametrize("merges", [[[0, 1, 1]], [[0, 1, 1], [0, 2, 2]], [[0, 1, 2], [2, 3, 1]]])
def test_bad_merges_are_refused(merges):
    with pytest.raises(InputError, match=r"erge"):
        Tree.from_merges(merges, "abc")


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("((a:1,b:1,c:1)0.8:2,d:3);", [clade("abc")]),
        ("((a:1,b:1,c:1)0.79:2,d:3);", []),
        ("((a:1,b:1,c:1)1:1.9,d:2.9);", []),
        ("((a:1,b:1)1:5,d:6);", []),
    ],
)
def test_a_group_needs_support_size_and_a_gap(text, groups):
    assert Tree.from_newick(text).groups() == groups


@pytest.mark.parametrize("seed", range(5))
def test_shared_paths(seed):
    edges = random_tree(list("abcdefghi"), seed)._edges
    assert_allclose(shared_paths([edges]), shared_lengths(*edges, 9))


def test_consensus_counts_clades_and_averages_heights():
    texts = ["((a:0.4,b:0.4):0.9,c:1.3);"] * 3 + ["((a:0.4,c:0.4):0.9,b:1.3);"]
    tree = consensus("abc", [Tree.from_newick(text)._edges for text in texts])
    assert tree.clades() == {clade("ab"): 0.75}
    assert_allclose(_shape.heights(tree._edges)[3:], [0.625, 1.1875])


def test_consensus_dissolves_a_clade_that_no_tree_holds():
    # On average a and b are nearest, but each tree pairs one of them with another task first.
    texts = [
        f"((({x}:1,{z}:1):0.1,{y}:1.1):8.9,{w}:10);"
        for x, y in ("ab", "ba")
        for z, w in ("cd", "dc")
    ]
    tree = consensus("abcd", [Tree.from_newick(text)._edges for text in texts])
    assert list(tree.clades().values()) == [0.5]
    assert _shape.mean_merge_height(tree._edges) == pytest.approx(1)
