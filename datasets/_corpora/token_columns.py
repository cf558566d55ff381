"""A token on each line, with its tag in another column, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from pathlib import Path
from statistics import mode

from taskgrove._core import InputError, quoted, warn
from taskgrove.datasets._corpora.corpus import (
    PLAIN_SPACES,
    Line,
    Sentence,
    blocks,
    is_unspaced_phrase,
    trimmed,
)

_COMMENT = re.compile(
    r"""
    \#\ +\S+\ +=\ .*
    | \#\ +(newdoc|newpar)(\ .*)?
    | \#\ *(sent_id|text|(newdoc|newpar)\ id)\ *=.*
    | \#(begin|end)\ document\b.*
    | -DOCSTART-(\s.*)?
    """,
    re.VERBOSE,
)
_CELL = re.compile(f"[^{PLAIN_SPACES}]+")
_QUOTED = re.compile(r'"(?:[^"]|"")+"')
_EMPTY_CELLS = re.compile(r'""(\t"")+')
_TOKEN_NAMES = {"token", "tokens", "word", "words", "form", "text"}
_TAG_NAMES = {"tag", "tags", "label", "labels", "field", "pos", "upos", "ner", "class"}

Row = tuple[int, list[str]]


def _rows(lines: list[Line]) -> list[list[Row]]:
    """Cells lie between tabs if most lines have one, so that a token may hold a space."""
    lines = [(n, "" if _EMPTY_CELLS.fullmatch(line) else line) for n, line in lines]
    kept = blocks([(n, line) for n, line in lines if not _COMMENT.fullmatch(line.strip())])
    texts = [line for block in kept for _, line in block]
    texts = [line for line in texts if not line.startswith("#")] or texts
    if 2 * sum("\t" in line.strip() for line in texts) <= len(texts):
        return _without_comments(_between_spaces(kept, texts))
    found = _without_comments([[(n, _between_tabs(line)) for n, line in block] for block in kept])
    # A spreadsheet quotes every cell that holds a quotation mark, so one bare mark rules it out.
    marked = [cell for block in found for _, cells in block for cell in cells if '"' in cell]
    if marked and all(map(_QUOTED.fullmatch, marked)):
        for _, cells in (row for block in found for row in block):
            cells[:] = [c[1:-1].replace('""', '"') if '"' in c else c for c in cells]
    return found


def _commonest(widths: Iterable[int]) -> int:
    return mode(list(widths) or [0])


def _between_tabs(line: str) -> list[str]:
    return [trimmed(cell) for cell in line.rstrip().split("\t")]


def _between_plain_spaces(line: str) -> list[str]:
    first, *rest = _CELL.findall(line)
    return [trimmed(first), *(cell.strip() for cell in rest if cell.strip())]


def _between_spaces(kept: list[list[Line]], texts: list[str]) -> list[list[Row]]:
    """A no-break or ideographic space is part of its token, unless it stands for a plain one."""
    plain = [_between_plain_spaces(line) for line in texts]
    width = _commonest(map(len, plain))
    if width == 1 and _commonest(len(line.split()) for line in texts) > 1:
        return [[(n, line.split()) for n, line in block] for block in kept]
    tags = {cells[-1] for cells in plain if len(cells) == width}

    def cells_of(line: str) -> list[str]:
        cells = _between_plain_spaces(line)
        return line.split() if len(cells) != width and line.split()[-1] in tags else cells

    return [[(n, cells_of(line)) for n, line in block] for block in kept]


def _without_comments(found: list[list[Row]]) -> list[list[Row]]:
    """Before a sentence, a line with # in front is a comment, unless it has a token's cells."""
    rows = [cells for block in found for _, cells in block]
    width = _commonest(len(cells) for cells in rows if not cells[0].startswith("#"))
    tags = {cell for cells in rows if len(cells) == width for cell in cells[1:]}

    def is_comment(row: Row) -> bool:
        first, *rest = cells = row[1]
        if not first.startswith("#") or width in (0, len(cells)):
            return False
        # A token with a tag too few or too many is left in, to be refused.
        return not tags.issuperset(rest) if rest else " " in first

    kept = [list(dropwhile(is_comment, block)) for block in found]
    return [block for block in kept if block]


def looks_like_columns(lines: list[Line]) -> bool:
    """For a file without tags, whose lines might instead be whole sentences."""
    found = _rows(lines)
    widths = Counter(len(cells) for block in found for _, cells in block)
    if not widths:
        return False
    tabs = 2 * sum("\t" in line.strip() for _, line in lines) > widths.total()
    even = widths.most_common(1)[0][1] >= 0.9 * widths.total()
    phrases = sum(is_unspaced_phrase(cells[0]) for block in found for _, cells in block)
    return tabs or (even and 1 < len(found) < widths.total() and 2 * phrases <= widths.total())


def column_sentences(
    path: Path, lines: list[Line], labelled: bool, token_column: int | None, tag_column: int | None
) -> Iterator[Sentence]:
    found = _rows(lines)
    if not found:
        return
    number, names = found[0][0]
    if {n.casefold() for n in names} & _TOKEN_NAMES and {n.casefold() for n in names} & _TAG_NAMES:
        lower = [name.casefold() for name in names]
        token_column = token_column or 1 + min(map(lower.index, _TOKEN_NAMES & {*lower}))
        tagged = _TAG_NAMES & {*lower}
        if len(tagged) == 1:
            tag_column = tag_column or 1 + lower.index(tagged.pop())
        warn(f"{path}, line {number}, is taken for a header, and left out.")
        found = [block for block in (found[0][1:], *found[1:]) if block]
    rows = [row for block in found for row in block]
    if not rows:
        return

    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    number, sample = next(row for row in rows if len(row[1]) == width)
    token_at = (token_column or 1) - 1
    tag_at = (
        _tag_place(f"{path}, line {number}", sample, token_at, tag_column) if labelled else token_at
    )
    if max(token_at, tag_at) >= width:
        raise InputError(
            f"{path} has {width} columns, so there is no column {max(token_at, tag_at) + 1}."
        )
    for number, cells in rows:
        if len(cells) != width:
            raise InputError(
                f"{path}, line {number}: the other lines have {width} columns, and this has "
                f"{len(cells)}: {' '.join(cells)!r:.80}."
            )
        if not cells[token_at] or (labelled and not cells[tag_at].strip()):
            raise InputError(
                f"{path}, line {number}: the {'tag' if cells[token_at] else 'token'} is empty."
            )
    chosen = token_column is not None and len(found) > 1
    if not chosen and 2 * sum(_holds_phrase(x, token_at) for _, x in rows) > len(rows):
        raise InputError(
            f"{path}, line {rows[0][0]}: the cells hold whole phrases, but a column file has a "
            "token on each line. If each line is a sentence, drop any other columns, or name the "
            "format 'text'."
        )
    if token_column is None and width > 1 + labelled and _counts_rows(found):
        raise InputError(
            f"{path}, line {rows[0][0]}: the first column numbers the lines. Say which holds the "
            "tokens, with token_column=, --token-column or, for yes/no files, --raw-token-column."
        )
    if len(found) == 1 and len(rows) > 500:
        warn(f"{path} has no blank line, so its {len(rows):,} tokens are one sentence.")
    if width > 1 and not any("\t" in line.strip() for _, line in lines):
        _warn_of_comments(path, found, tag_at if labelled else -1)
    for block in found:
        tokens, tags = ([cells[place] for _, cells in block] for place in (token_at, tag_at))
        yield Sentence(tokens, tags, block[0][0], " ".join(tokens))


def _holds_phrase(cells: list[str], token_at: int) -> bool:
    # Other cells, such as a reading in kana, may be long beside a true token.
    texts = cells if len(cells) == 2 else [cells[token_at]]
    return any(cell.count(" ") > 2 for cell in cells) or any(map(is_unspaced_phrase, texts))


def _warn_of_comments(path: Path, found: list[list[Row]], tag_at: int) -> None:
    """A comment of one word, such as `# intro`, has the cells of a token and its tag."""
    tags = {cells[tag_at] for block in found for _, cells in block if cells[0] != "#"}
    tags |= {cells[tag_at] for block in found for _, cells in block[1:]}
    for number, cells in (block[0] for block in found):
        tag = cells[tag_at]
        if tag not in tags and tag != "#" and not tag.isupper():
            warn(
                f"{path}, line {number}, is read as the token '#' with the tag {quoted(tag)}. If "
                "it is a comment, remove it, or write it as '# name = value'."
            )
            return


def _counts_rows(found: list[list[Row]]) -> bool:
    firsts = [[cells[0] for _, cells in block] for block in found]
    return any(len(block) > 1 for block in firsts) and all(
        cell.isdecimal() and int(cell) == int(block[0]) + place
        for block in firsts
        for place, cell in enumerate(block)
    )


def _tag_place(where: str, cells: list[str], token_at: int, tag_column: int | None) -> int:
    if len(cells) == 1:
        raise InputError(
            f"{where}: {cells[0]!r:.60} has no tag. Put a tab or a space before each tag."
        )
    if tag_column is None and len(cells) > 2:
        raise InputError(
            f"{where} has {len(cells)} columns: {' '.join(cells)!r:.80}. Say which holds the tags, "
            "counting from 1, with --tag-column or tag_column=. If the line is a sentence, mark "
            "its fields as <name> ... </name>."
        )
    if tag_column == token_at + 1:
        raise InputError(f"Column {tag_column} cannot hold both the tokens and the tags.")
    return tag_column - 1 if tag_column else int(not token_at)
