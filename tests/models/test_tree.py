import dendropy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import shared_lengths
from scipy.cluster.hierarchy import linkage

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning, Tree
from taskgrove.datasets._columns.labels import label
from taskgrove.models._trees import shape as _shape
from taskgrove.models._trees.coalescent import ladder
from taskgrove.models._trees.consensus import consensus_tree
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._trees.tree import dendrogram_of, tree_of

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
    shared = shared_paths([dendrogram_of(tree).edges])
    assert_allclose(
        [[distance(a, b) for a in taxa] for b in taxa], 2 * (shared[0, 0] - shared), atol=1e-12
    )


def test_reads_comments_spaces_and_support():
    tree = Tree.from_newick(
        "[&R] ( ('a b':1e-1, c_d : .1)95:2[x],\n (3.0:1,4:1,5:1)40:0.5 )top:9;\n"
    )
    assert tree.clades() == {clade(["a b", "c_d"]): 0.95, clade("345"): 0.4}


@pytest.mark.parametrize(
    ("weak", "firm"),
    [
        ("12.5/31:1", "80/95:1"),
        ("31/12.5:1", "95/80:1"),
        ("40/0.125/31:1", "90/0.8/95:1"),
        ("Node2/12.5/31:1", "Node1/80/95:1"),
        ("-/12.5:1", "0.8/95:1"),
        ("'12.5:g__Parus':1", "'80:f__Paridae':1"),
        ("12.5%:1", '"80":1'),
        (":1[12.5]", ":1[80]"),
        ("[12.5/31]:1", "[80/95]:1"),
        ("[&height=9,range={0.1,7},posterior=0.125]:1", "[&posterior=0.8]:[&rate=0.01]1"),
        ('[&prob=1.25e-01,prob_stddev=0.0,prob(percent)="12"]:1[&length=1]', "[&prob=8e-1]:1"),
        ('[&label="12.5/31",!color=#ff0000]:1', '[&label="80/95"]:1'),
        (":1[&&NHX:S=tit:B=12.5:D=N]", "Paridae:1[&&NHX:B=80]"),
        ("1:1[&&NHX:support=0.125]", "1:1[&&NHX:support=0.8]"),
        ("'[q1=0.4;pp1=0.125;pp2=0.02]':1", "'[q1=0.7;pp1=0.8;pp2=0.1]':1"),
        ("[&history=[1,2],posterior=0.125]:1", "[seen 2020/01]0.8:1"),
    ],
)
def test_support_as_other_programs_write_it(weak, firm):
    tree = Tree.from_newick(f"(((a:.01[3],b:.01,c:.01){weak},d:1){firm},e:1,f:1);")
    assert tree.clades() == {clade("abc"): 0.125, clade("abcd"): 0.8}
    assert Tree.from_newick(tree.to_newick()) == tree


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("40", "950", "marked '950'"),
        ("80_95", "12_31", "marked '80_95', '12_31'"),
        ("[0.3,0.2]", "[0.9,0.8]", "cannot be read as support"),
        ("", "95", "no support for 1 clade of 2"),
        ("[&posterior=high]", "[&posterior=0.9]", "no support for 1 clade of 2"),
    ],
)
def test_support_that_is_unread_or_left_out_gets_a_warning(first, second, message):
    with pytest.warns(TaskgroveWarning, match=message):
        tree = Tree.from_newick(f"((a,b){first},(c,d){second},e);")
    assert tree.clades()[clade("ab")] == 1


def test_names_of_clades_and_an_outgroup_need_no_support():
    assert set(Tree.from_newick("((a,b)Node_2,(c,d)Aves[&height=3])1000;").clades().values()) == {1}
    assert Tree.from_newick("(((a,b)40,c),d);").clades() == {clade("ab"): 0.4, clade("abc"): 1}


@pytest.mark.parametrize("mark", ["[&U]", "\ufeff[&W 1/2] [&u]\n"])
def test_an_unrooted_tree_gets_a_warning(mark):
    with pytest.warns(TaskgroveWarning, match="unrooted"):
        assert Tree.from_newick(f"{mark}((a,b),c,d);") == Tree.from_newick("[&R]((a,b),c,d);")


def test_quotes_and_apostrophes():
    tree = Tree.from_newick("""("Parus major", "a, (b)" ,"5"" disk",3",O'Brien,'"c"',"d'e");""")
    assert set(tree.labels) == {"Parus major", "a, (b)", '5" disk', '3"', "O'Brien", '"c"', "d'e"}


@pytest.mark.parametrize("length", ["-1e-13", "-2.2E-16", "-0.0"])
def test_a_length_that_is_zero_but_for_rounding(length):
    tree = Tree.from_newick(f"((a:1,b:1):{length},c:1);")
    assert tree.to_newick() == "((a:1.0,b:1.0):0.0,c:1.0);"


@pytest.mark.parametrize("style", [{}, {"annotations_as_nhx": True}, {"preserve_spaces": True}])
def test_we_read_what_another_library_writes(style):
    text = "(('Parus major':1,'Parus minor':2):0.5,'Pica pica':3,'under_score':4);"
    theirs = dendropy.Tree.get(data=text, schema="newick", rooting="force-rooted")
    theirs.internal_nodes(exclude_seed_node=True)[0].annotations.add_new("posterior", 0.25)
    names = [taxon.label for taxon in theirs.taxon_namespace]
    written = theirs.as_string("newick", suppress_annotations=False, **style)
    tree = tree_of(dendrogram_of(Tree.from_newick(written)).spelled_as(names))
    assert tree.clades() == {clade(["Parus major", "Parus minor"]): 0.25}
    depths = dict(zip(tree.labels, _shape.depths(dendrogram_of(tree).edges), strict=False))
    assert depths == {leaf.taxon.label: leaf.distance_from_root() for leaf in theirs.leaf_nodes()}


@pytest.mark.parametrize(
    ("text", "tasks", "leaves"),
    [
        ("(a_b,c_d,e_f);", ["a b", "c d"], ("a b", "c d", "e f")),
        ("(a_b,c_d,e_f);", ["a_b", "c d"], ("a_b", "c d", "e_f")),
        ("(a_b,c_d,e);", ["e"], ("a_b", "c_d", "e")),
        ("(a_b_c,'d e');", ["a b_c", "d_e"], ("a b_c", "d_e")),
        ("(a_b,c);", ["a b", "a_b"], ("a_b", "c")),
        ("('a b',a_b,c_d);", ["a b", "c d"], ("a b", "a_b", "c d")),
    ],
)
def test_underscores_stand_for_spaces_only_where_the_tasks_say_so(text, tasks, leaves):
    assert dendrogram_of(Tree.from_newick(text)).spelled_as(tasks).labels == leaves


def test_a_tree_without_lengths_is_level_with_mean_height_one():
    shared = shared_paths([dendrogram_of(Tree.from_newick("((a,b),c)")).edges])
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
        ("((a:1,b:1):-0.001,c:1);", "a clade has -0.001"),
        ("#NEXUS\nbegin trees;\ntree one = (a,b);\nend;", "This is NEXUS"),
        ("tree TREE1 = [&R] (a,b);", "This is NEXUS"),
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


@pytest.mark.parametrize("seed", range(5))
def test_shared_paths(seed):
    edges = dendrogram_of(random_tree(list("abcdefghi"), seed)).edges
    assert_allclose(shared_paths([edges]), shared_lengths(*edges, 9))


def test_consensus_counts_clades_and_averages_heights():
    texts = ["((a:0.4,b:0.4):0.9,c:1.3);"] * 3 + ["((a:0.4,c:0.4):0.9,b:1.3);"]
    tree = tree_of(
        consensus_tree("abc", [dendrogram_of(Tree.from_newick(text)).edges for text in texts])
    )
    assert tree.clades() == {clade("ab"): 0.75}
    assert_allclose(_shape.heights(dendrogram_of(tree).edges)[3:], [0.625, 1.1875])


def test_consensus_dissolves_a_clade_that_no_tree_holds():
    # On average a and b are nearest, but each tree pairs one of them with another task first.
    texts = [
        f"((({x}:1,{z}:1):0.1,{y}:1.1):8.9,{w}:10);"
        for x, y in ("ab", "ba")
        for z, w in ("cd", "dc")
    ]
    tree = tree_of(
        consensus_tree("abcd", [dendrogram_of(Tree.from_newick(text)).edges for text in texts])
    )
    assert list(tree.clades().values()) == [0.5]
    assert _shape.mean_merge_height(dendrogram_of(tree).edges) == pytest.approx(1)


def test_a_fit_finds_tasks_whose_leaves_have_underscores(tmp_path):
    rng = np.random.default_rng(0)
    birds = np.repeat(["Parus major", "Parus minor", "Pica pica"], 20)
    data = tg.Tasks.from_arrays(rng.normal(size=(60, 2)), rng.normal(size=60), birds)
    fits = [
        tg.fit(data, tg.models.WeightDiffusion(tree=text))
        for text in (
            "((Parus_major,Parus_minor),Pica_pica);",
            "(('Parus major','Parus minor'),'Pica pica');",
        )
    ]
    fits[0].save(tmp_path / "fit.nc")
    for fit in (fits[0], tg.load(tmp_path / "fit.nc").refit()):
        assert fit.tree == fits[1].tree
        assert list(fit.weights.index) == list(data.tasks)
        np.testing.assert_allclose(fit.weights, fits[1].weights, atol=1e-3)
