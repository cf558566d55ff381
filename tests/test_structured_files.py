"""The readers of tagged text, and `taskgrove tagger`."""

import csv
import io
from pathlib import Path

import pytest
import structured_cases as cases
from hypothesis import given
from hypothesis import strategies as st

import taskgrove as tg
from taskgrove._tagged_text import as_columns, as_inline
from taskgrove.datasets._corpus import tokenise
from taskgrove.structured import Corpus, Tagger, read_corpus

SENTENCES = [["#", "Zoë", "&", "co"], ["It's", "1992", "."]]
TAGS = [["who", "who", "O", "who"], ["O", "when", "when"]]
COLUMNS = "#\twho\nZoë\twho\n&\tO\nco\twho\n\nIt's\tO\n1992\twhen\n.\twhen\n"
INLINE = "<who>#Zoë</who> &amp; <who> co </who>\nIt's <when>1992.</when>\n"


def word(place, form, tag):
    return f"{place}\t{form}\t_\t{tag}\tX{tag}\t_\t_\t_\t_\t_\n"


CONLLU = "".join(
    "# text = a comment\n"
    + word("1-2", "range", "_")
    + "".join(word(k + 1, *each) for k, each in enumerate(zip(tokens, tags, strict=True)))
    + word(f"{len(tokens)}.1", "empty", "_")
    + "\n"
    for tokens, tags in zip(SENTENCES, TAGS, strict=True)
)


@pytest.fixture
def read(tmp_path):
    def read(text, *format, encoding="utf-8", **how):
        (tmp_path / "file.txt").write_bytes(text.encode(encoding))
        return read_corpus(tmp_path / "file.txt", *format, **how)

    return read


@pytest.mark.parametrize(
    ("text", "format", "lines"),
    [
        (COLUMNS, "columns", [1, 6]),
        (COLUMNS.replace("\t", "  "), "columns", [1, 6]),
        (COLUMNS.replace("\n", "\t\n"), "columns", [1, 6]),
        ("-DOCSTART- -X- O\n\n# id = 1\n" + COLUMNS, "columns", [4, 9]),
        (INLINE, "inline", [1, 2]),
        (
            "<NEW>\n" + INLINE.replace("\nIt", "\n<NEW>\nIt").replace(" co", "\nco"),
            "inline",
            [2, 5],
        ),
        (CONLLU, "conllu", [2, 10]),
    ],
)
@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16")])
def test_each_format_gives_the_same_sentences(read, text, format, lines, ending, encoding):
    text = text.replace("\n", ending)
    corpus = read(text, encoding=encoding)
    assert (corpus.sentences, corpus.tags) == (SENTENCES, TAGS)
    assert (corpus.format, corpus.lines) == (format, lines)
    raw = read(text, encoding=encoding, labelled=False)
    assert (raw.sentences, raw.tags) == (SENTENCES, [])


def test_columns_are_chosen_by_number_or_by_a_header(read):
    assert read(CONLLU, tag_column=5).tags[1] == ["XO", "Xwhen", "Xwhen"]
    corpus = read("1\tNew York\tplace\n", token_column=2, tag_column=3)
    assert (corpus.sentences, corpus.tags) == ([["New York"]], [["place"]])
    with pytest.warns(tg.TaskgroveWarning, match="line 1, is taken for a header"):
        assert read("id\tLabel\tWord\n1\tD\tthe\n").sentences == [["the"]]


def test_a_spreadsheets_quotes_are_undone_but_a_quotation_mark_is_a_token(read):
    assert read('","\tP\n""""\tP\n').sentences == [[",", '"']]
    assert read('"a"\t"P"\n""\t""\n"b"\t"P"\n').sentences == [["a"], ["b"]]
    assert read('"\tP\n"a"\tP\n').sentences == [['"', '"a"']]


def test_raw_text(read):
    corpus = read("W.-P. de Roever's <a@b.c>, 94-3\n\nहिन्दी  भाषा।\n", labelled=False)
    assert corpus.sentences == [
        ["W", ".", "-", "P", ".", "de", "Roever's", "<", "a", "@", "b", ".", "c", ">", ",", "94-3"],
        ["हिन्दी", "भाषा", "।"],
    ]
    assert (corpus.format, corpus.lines) == ("text", [1, 3])
    assert read("a.b c\n", labelled=False, split="spaces").sentences == [["a.b", "c"]]
    assert read("a\nb\n\nc\n", labelled=False).sentences == [["a", "b"], ["c"]]
    assert read("a\nb\n\nc\n", "text", labelled=False).sentences == [["a"], ["b"], ["c"]]


def test_doubtful_tags_get_a_warning(read):
    with pytest.warns(tg.TaskgroveWarning, match="other way round"):
        read("N\tdog\nN\tcat\nN\tfox\n")
    with pytest.warns(tg.TaskgroveWarning, match="'who', 'Who'.* lines 1, 3"):
        read("a\twho\n\nb\tWho\n")


@pytest.mark.parametrize(
    ("text", "how", "message"),
    [
        (" \n\n", {}, "holds no sentences"),
        (COLUMNS.replace("co\twho", "co"), {}, "line 4: the other lines have 2 columns"),
        (COLUMNS.replace("co\twho", "\twho"), {}, "line 4: the token is empty"),
        ("a\nb\n", {}, "line 1: 'a' has no tag"),
        ("a NN O\n", {}, "line 1 has 3 columns.* --tag-column"),
        ("7\tA. Cau. On refinement.\n", {"labelled": False}, "line 1: .* whole phrases"),
        ("[1]\tA. Cau. On it.\n\n[2]\tB. Ryder. On that.\n", {"labelled": False}, "whole phrases"),
        ("1\tthe\tD\n2\tdog\tN\n", {"labelled": False}, "line 1: the first column numbers"),
        ("1\tthe\tD\n2\tdog\tN\n", {"tag_column": 3}, "the first column numbers"),
        (INLINE.replace("when>", "the year>"), {}, "line 2: a field's name .* </the year>"),
        ("<vol/issue>3</vol/issue>\n", {}, "line 1: a field's name"),
        ("< who >A< /who >\n", {}, "line 1: a field's name"),
        ("<refs>\n" + INLINE, {}, "line 1: <refs> is never closed"),
        (INLINE.replace("\nIt", "\n<br>\nIt"), {}, "line 2: <br> is never closed"),
        (COLUMNS, {"tag_column": 3}, "no column 3"),
        (COLUMNS, {"tag_column": 1}, "both the tokens and the tags"),
        (COLUMNS, {"tag_column": 0}, "at least 1"),
        (COLUMNS, {"format": "colums"}, "Did you mean 'columns'"),
        (COLUMNS, {"format": "text"}, "has no tags"),
        (INLINE.replace("</when>", ""), {}, "line 2: <when> is never closed"),
        (INLINE.replace("</when>", "</who>"), {}, "line 2: </who> comes before <when> is closed"),
        (INLINE.replace("<when>", ""), {}, "line 2: </when> closes a field that is not open"),
        (INLINE.replace("<when>", "<when at='1'>"), {}, "line 2: a tag holds only its name"),
        (INLINE + "not done yet\n", {}, "line 3: 'not done yet' has no marked field"),
        (CONLLU.replace("co\t_", "co"), {}, "line 6: CoNLL-U has 10 columns between tabs, not 9"),
        (CONLLU.replace("\n\n", "\n"), {}, "line 10: word 5 should come next"),
        (CONLLU.replace("\twhen", "\t_"), {}, "line 12: '1992' has no tag in column 4"),
    ],
)
def test_a_bad_file_names_its_line(read, text, how, message):
    with pytest.raises(tg.InputError, match=message):
        read(text, **how)


@given(st.lists(st.text("ab<>&/;#=\"'- é", min_size=1).filter(str.strip), min_size=1), st.data())
def test_what_is_written_reads_back(tmp_path_factory, texts, data):
    sentences, tag = (
        [tokenise(text, "punctuation") for text in texts],
        st.sampled_from(["O", "a", "PRP$"]),
    )
    tags = [data.draw(st.lists(tag, min_size=len(x), max_size=len(x))) for x in sentences]
    path, corpus = (
        tmp_path_factory.getbasetemp() / "written",
        Corpus(sentences, [], [], texts, "text"),
    )
    for format, write in {"columns": as_columns, "inline": as_inline}.items():
        path.write_text(write(corpus, tags), "utf-8")
        back = read_corpus(path, format)
        assert (back.sentences, back.tags) == (sentences, tags)


@pytest.fixture
def files(run):
    def write(name, sentences, tags):
        corpus = Corpus(sentences, [], [], [" ".join(x) for x in sentences], "text")
        Path(name).write_text(as_inline(corpus, tags), "utf-8")

    write("few.txt", *cases.references(3, 0))
    write("test.txt", *cases.references(40, 2))
    Path("raw.txt").write_text("\n".join(map(" ".join, cases.references(100, 1)[0])), "utf-8")


TRAIN = "tagger", "train", "few.txt", "--out", "tagger.npz"
PREDICT = "tagger", "predict", "tagger.npz"


def test_the_commands_do_what_the_class_does(run, files):
    printed = run(*TRAIN, "--positives", "raw.txt", "--features", "word", "--seed", "3")
    assert "Read raw.txt as text: 100 sentences" in printed.err
    assert "Learned 3 tags" in printed.out
    tagger = Tagger(seed=3).fit(*cases.references(3, 0), cases.references(100, 1)[0])
    assert Tagger.load("tagger.npz").weights.equals(tagger.weights)
    sentences, tags = cases.references(40, 2)
    assert f"{tagger.score(sentences, tags):.2%}" in run(*PREDICT, "test.txt", "--score").out
    for output in ("columns", "inline"):
        Path("out.txt").write_text(run(*PREDICT, "test.txt", "--output", output).out, "utf-8")
        assert read_corpus("out.txt").tags == tagger.predict(sentences)


def test_fields_as_csv_keep_their_spelling_and_stay_text(run, files):
    Path("words.txt").write_text("=cmd()\tauthor\nA.B., title\nC title\n1,2 venue\n", "utf-8")
    run(*TRAIN, "--split", "spaces", "--dictionary", "words.txt")
    Path("new.txt").write_text("\n=cmd() A.B., C 1,2 C\n", "utf-8")
    rows = list(csv.DictReader(io.StringIO(run(*PREDICT, "new.txt", "--output", "csv").out)))
    assert rows == [{"line": "2", "author": "'=cmd()", "title": "A.B., C | C", "venue": "1,2"}]


def test_constraints_reach_the_saved_tagger(run, files):
    run(*TRAIN, "--forbid", "(start),venue", "--forbid", "title,author", "--longest-run", "venue=3")
    tagger = Tagger.load("tagger.npz")
    assert set(tagger.forbidden) == {(None, "venue"), ("title", "author")}
    assert tagger.longest_run == {"venue": 3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*TRAIN, "--forbid", "author,title"), "few.txt, line 1: the transition"),
        ((*TRAIN, "--forbid", "author"), "two tags"),
        ((*TRAIN, "--longest-run", "many"), "one number"),
        ((*TRAIN, "--dictionary", "table.csv"), "table.csv, line 1: "),
        ((*TRAIN, "--positives", "absent.txt"), "Cannot read absent.txt"),
        ((*TRAIN[:4], "few.txt"), "would overwrite"),
        ((*TRAIN[:4], "absent/tagger.npz"), "there is no folder"),
        (("tagger", "train", "--out", "tagger.npz"), "Name a labelled file"),
        (("tagger", "predict", "few.txt", "raw.txt"), "not a saved taskgrove tagger"),
        ((*PREDICT, "raw.txt", "--output", "json"), "no output 'json'"),
    ],
)
def test_bad_input_ends_with_one_message(run, files, arguments, message):
    printed = run(*arguments, status=2)
    assert message in printed.err.splitlines()[-1]
    assert not printed.out
    assert not Path("tagger.npz").exists()


def test_the_yes_no_files_have_a_token_column_of_their_own(run):
    Path("n.tsv").write_text("1\tthe\tD\n2\tdog\tN\n\n1\ta\tD\n2\tcat\tN\n")
    command = "tagger train n.tsv --token-column 2 --tag-column 3 --positives n.tsv --out t.npz"
    assert "--raw-token-column" in run(*command.split(), status=2).err
    run(*command.split(), "--raw-token-column", "2")
    assert not Tagger.load("t.npz").weights.index.str.contains("word=1").any()

    Path("tags.txt").write_text("dog\tN,V\n")
    refused = run(*command.split(), "--dictionary", "tags.txt", status=2)
    assert "line 1: put spaces between tags" in refused.err


def test_an_hmm_needs_no_features_named_and_ranks_unseen_words_last(run):
    Path("in.txt").write_text(INLINE, "utf-8")
    run("tagger", "train", "in.txt", "--method", "hmm", "--out", "t.npz")
    with pytest.warns(tg.TaskgroveWarning, match="rank inputs"):
        real, gibberish = Tagger.load("t.npz").decision_function([SENTENCES[1], list("xyz")])
    assert real > gibberish


def test_a_tagger_from_python_warns_that_its_split_is_unknown(run):
    Tagger().fit(SENTENCES, TAGS).save("t.npz")
    Path("raw.txt").write_text("It's 1992.\n")
    assert "--split spaces" in run("tagger", "predict", "t.npz", "raw.txt").err
