"""The readers of tagged text, and `taskgrove tagger`."""

import csv
import gzip
import io
import subprocess
import sys
from pathlib import Path

import pytest
import structured_cases as cases
from hypothesis import given
from hypothesis import strategies as st

import taskgrove as tg
from taskgrove._cli.tagged_text import as_columns, as_inline
from taskgrove.datasets._corpora.corpus import tokenise
from taskgrove.datasets._corpora.reading import read_dictionary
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


@given(st.lists(st.text("ab<>&/;#=\"'- é京", min_size=1).filter(str.strip), min_size=1), st.data())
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
    printed = run(*TRAIN, "--positives", "raw.txt", "--seed", "3")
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
        ((*TRAIN, "--positives", "-", "--negatives", "-"), "Only one file can be -"),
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


def test_an_older_tagger_from_python_warns_that_its_split_is_unknown(run):
    Tagger.load(Path(__file__).parents[1] / "saved" / "tagger-1.npz").save("t.npz")
    Path("raw.txt").write_text("It's 1992.\n")
    assert "--split spaces" in run("tagger", "predict", "t.npz", "raw.txt").err


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("小林去了北京。", "小 林 去 了 北 京 。"),
        ("佐々木はiPhone15をコピー", "佐 々 木 は iPhone15 を コ ピ ー"),
        ("二〇二四年3月𠮷田", "二 〇 二 四 年 3 月 𠮷 田"),
        ("北京-Paris-Nord", "北 京 - Paris-Nord"),
        ("か\u3099く葛\U000e0100ｶﾞｽ", "か\u3099 く 葛\U000e0100 ｶﾞ ｽ"),
        ("ที่นี่๒๕๖๗", "ที่ นี่ ๒๕๖๗"),
        ("ខ្ញុំ\u200bទៅ", "ខ្ ញុំ ទៅ"),
        ("ລາວမြန်", "ລ າ ວ မြ န်"),
        ("서울에 갔다", "서울에 갔다"),
    ],
)
def test_each_letter_of_a_script_without_spaces_is_a_token(text, tokens):
    assert tokenise(text) == tokens.split(" ")
    assert tokenise(text, "spaces") == text.split(" ")


def test_paragraphs_without_spaces_are_not_columns(read):
    corpus = read("小林去了。\n他很高兴。\n\n阿美没有去上海\n", labelled=False)
    assert (corpus.format, corpus.sentences[0]) == ("text", list("小林去了。"))
    words = read("小林\n去了\n。\n\n中华人民共和国\n", labelled=False)
    assert words.sentences == [["小林", "去了", "。"], ["中华人民共和国"]]
    with pytest.raises(tg.InputError, match="whole phrases"):
        read("a1\t小林去了北京。\na2\t他很高兴。\n", labelled=False)


TRIPS = [(who, where) for who in ("小林", "阿美", "老周") for where in ("北京", "上海", "成都")]


def test_fields_are_found_in_text_without_spaces(run):
    marked = "".join(f"<who>{who}</who>去了<where>{where}</where>。\n" for who, where in TRIPS)
    Path("few.txt").write_text(marked, "utf-8")
    Path("raw.txt").write_text("".join(f"{who}去了{where}。\n" for who, where in TRIPS), "utf-8")
    run(*TRAIN)
    assert run(*PREDICT, "raw.txt", "--output", "inline").out == marked


def test_a_tagger_that_learned_whole_words_keeps_them_whole(run):
    columns = "".join(f"{who}\twho\n去了\tO\n{where}\twhere\n。\tO\n\n" for who, where in TRIPS)
    Path("few.txt").write_text(columns, "utf-8")
    Path("raw.txt").write_text("".join(f"{who} 去了 {where}。\n" for who, where in TRIPS), "utf-8")
    run(*TRAIN, "--positives", "raw.txt")
    assert "word=京 & O" not in Tagger.load("tagger.npz").weights
    assert run(*PREDICT, "raw.txt").out == columns
    Path("raw.txt").write_text("小林去了北京。\n", "utf-8")
    assert "no spaces between its words" in run(*PREDICT, "raw.txt").err


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("tagger-1", ["小林去了北京", "。"]),  # saved from Python, with no split of its own
        ("tagger-1-unspaced", ["小林去了北京", "。"]),
        ("tagger-2", list("小林去了北京。")),
    ],
)
@pytest.mark.parametrize("options", [(), ("--split", "punctuation")])
def test_a_saved_tagger_splits_as_it_did(run, name, tokens, options):
    saved = Path(__file__).parents[1] / "saved" / f"{name}.npz"
    Tagger.load(saved).save("again.npz")
    Path("raw.txt").write_text("小林去了北京。\n", "utf-8")
    for path in (str(saved), "again.npz"):
        assert run("tagger", "predict", path, "raw.txt", *options).out.split()[::2] == tokens


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize("token", ["10\u00a0000", "10\u202f000", "山\u3000田", "\u00a0", "\u3000"])
def test_a_token_may_hold_an_odd_space(read, token, gap):
    text = f"de P\n{token} X\neuros\u00a0 N\n\n{token} X\nfini V\n".replace(" ", gap)
    sentences = [["de", token, "euros"], [token, "fini"]]
    assert (read(text).sentences, read(text).tags) == (sentences, [["P", "X", "N"], ["X", "V"]])
    assert read(text, labelled=False).sentences == sentences
    assert read(word(1, token, "X")).sentences == [[token]]


def test_an_odd_space_may_stand_between_cells(read):
    assert read("il\u00a0P\na\u3000V\n").tags == [["P", "V"]]
    assert read("il P\na V\nfini\u00a0V\n").sentences == [["il", "a", "fini"]]
    with pytest.raises(tg.InputError, match="line 3: the other lines have 2 columns"):
        read("il P\na V\n10\u00a0000\n")


def test_a_dictionarys_token_may_hold_an_odd_space(tmp_path):
    (tmp_path / "words.txt").write_text("10\u00a0000 X N\nde\u00a0P\n", "utf-8")
    assert read_dictionary(tmp_path / "words.txt") == {"10\u00a0000": ["X", "N"], "de": ["P"]}


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize(
    "comment",
    [
        "# newpar",
        "# newdoc\n# newpar\n# sent_id = 1",
        "# newdoc id = a\n# newpar id=b",
        "# sent_id=1\n#text=a b\n# text =",
        "#begin document (a); part 000",
        "# From the news\n# of last week\n# and checked twice\n# by two people",
    ],
)
def test_comments_in_columns_are_passed_over(read, comment, gap):
    first, second = COLUMNS.replace("\t", gap).split("\n\n")
    text = f"{comment}\n{first}\n\n{comment}\n{second}"
    assert (read(text).sentences, read(text).tags) == (SENTENCES, TAGS)
    assert read(text, labelled=False).sentences == SENTENCES


def test_a_token_may_start_as_a_comment_does(read):
    assert read("# SYM\n#newpar X\n# #\n\n#tag X\n").sentences == [["#", "#newpar", "#"], ["#tag"]]
    assert read("# SYM Case=Nom\na X _\n", tag_column=2).sentences == [["#", "a"]]
    with pytest.raises(tg.InputError, match="line 1: the other lines have 2 columns"):
        read("#tag\na X\nb X\n")
    with pytest.warns(tg.TaskgroveWarning, match="line 1, is read as the token '#'"):
        assert read("# intro\na X\n").tags == [["intro", "X"]]


def test_another_encoding_compressed_and_piped(run, monkeypatch):
    text = "Łódź\twhere\njest\tO\n\n"
    Path("few.txt").write_bytes(gzip.compress(text.encode("cp1250")))
    Path("words.txt").write_bytes("Poznań where\n".encode("cp1250"))
    with pytest.warns(tg.TaskgroveWarning, match="Windows-1252"):
        read_corpus("few.txt")
    run(*TRAIN, "--positives", "few.txt", "--dictionary", "words.txt", "--encoding", "cp1250")
    assert list(Tagger.load("tagger.npz").dictionary) == ["Poznań"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("cp1250"))))
    assert run(*PREDICT, "-", "--encoding", "cp1250").out == text


def test_a_tilde_is_the_home_folder(run, files, monkeypatch):
    Path("home").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(Path("home").resolve()))
    run("tagger", "train", "few.txt", "--out=~/t.npz")
    assert Path("home/t.npz").is_file()
    assert "Accuracy" in run("tagger", "predict", "~/t.npz", "test.txt", "--score").out


@pytest.mark.slow
def test_output_that_is_cut_short_is_an_error(run, files):
    pytest.importorskip("resource")
    run(*TRAIN)
    program = (
        "import resource; from taskgrove._cli.commands import main; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); main()"
    )
    with Path("out.txt").open("wb") as out:
        command = [sys.executable, "-B", "-u", "-c", program, *PREDICT, "raw.txt"]
        done = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, Path("out.txt").stat().st_size) == (2, 1000)
    assert "the output" in done.stderr
