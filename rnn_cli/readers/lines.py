"""Read formats with one text per line: bare, after its label, fastText's, or word/tag."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rnn_cli.errors import RnnError, shorten
from rnn_cli.readers.table import HOW_TO_CONVERT, Row, Table
from rnn_cli.readers.tagged.tags import join_tokens

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_LEADING_LABELS = re.compile(r"""\s*(?:"?__label__[^\s,;"]+"?[ \t]*[,;]?[ \t]*)++""")
_OTHER_MARK = re.compile(r"__\w+__")
# People's Daily brackets the words of a long name, as in [中央/n 电台/n]nt, and numbers each line.
# The Brown corpus has tags such as dod*, ppss+md and .-hl.
_TAG = r"[A-Za-z][\w$*+-]{0,20}|[^\w\s]{1,2}(?:-[A-Za-z]{2})*"
_TAGGED_WORD = re.compile(rf"(?:\[(?=[^/]))?(.+)[/|]({_TAG})(?:\]\w+)?", re.A)
_LINE_NUMBER = re.compile(r"^\d{8}-\d\d-\d{3}-\d{3}/m")
_PREFIX = re.compile(r"\w{1,12}[:：]")
MIN_LEXICON_LINES = 20
MAX_PHONES = 150
MAX_PHONE_LENGTH = 4
_OPENING_WORDS = {
    *("the", "a", "an", "i", "it", "this", "my", "we", "you", "is", "can", "do", "please"),
    *("what", "how", "why", "who", "where", "when"),
}


def is_fasttext(filled: Sequence[str]) -> bool:
    marked = sum(bool(FASTTEXT_LABEL.search(line)) for line in filled if "__label__" in line)
    return bool(filled and (2 * marked >= len(filled) or _LEADING_LABELS.match(filled[0])))


def has_labels_first(filled: Sequence[str]) -> bool:
    """Return whether each line starts with a label: one of a few words, and no sentence opener."""
    splits = [line.split(None, 1) for line in filled]
    firsts = {words[0].lower() for words in splits}
    seconds = {words[1].split()[0] for words in splits if words[1:]}
    are_marks_too = len(seconds) <= len(filled) / 3 and not any(map(str.isalpha, seconds))
    return (
        0 < len(firsts) <= len(filled) / 3
        and not are_marks_too  # which would stay in the text
        and sum(len(words) == 2 for words in splits) >= 0.95 * len(filled)
        and not firsts & _OPENING_WORDS
        and not any(re.search(r"[,;|][^\d\s]", first) for first in firsts)
    )


def take_turns(filled: Sequence[str]) -> bool:
    """Return whether two prefixes such as "Q:" and "A:" open the lines by turns."""
    prefixes = [match and match[0].casefold() for match in map(_PREFIX.match, filled)]
    return (
        len(filled) >= 4
        and all(prefixes)
        and len({*prefixes[::2]}) == len({*prefixes[1::2]}) == 1 != len({*prefixes})
    )


def is_lexicon(filled: Sequence[str]) -> bool:
    """Return whether each line is another word and its phones, as in CMUdict."""
    entries = [fields for line in filled if (fields := _lexicon_fields(line))]
    phones = Counter(phone for fields in entries for phone in fields[1:])
    are_phones = (
        all(len(phone) <= MAX_PHONE_LENGTH for phone in phones) and len(phones) <= MAX_PHONES
    )
    return (
        len(entries) >= MIN_LEXICON_LINES
        and are_phones
        and all(fields[1:] for fields in entries)
        and phones.total() >= 2 * len(entries)
        and len({fields[0] for fields in entries}) > len(entries) / 2
        and not any(re.search(r"[,;|]", phone) for phone in phones)
        and not any("\t" in line for line in filled)
    )


def _lexicon_fields(line: str) -> list[str]:
    """Split an entry, without its comment, and without the number of a further pronunciation."""
    fields = [] if line.startswith(";;;") else line.partition(" #")[0].split()
    return [re.sub(r"(?<=.)\(\d+\)$", "", fields[0]), *fields[1:]] if fields else []


def _lexicon(lines: Iterator[str]) -> Iterator[tuple[Any, ...]]:
    for number, line in enumerate(lines, 1):
        if fields := _lexicon_fields(line):
            yield number, fields[0], " ".join(fields[1:])


def has_tagged_words(filled: Sequence[str]) -> bool:
    """Return whether nearly every word ends in one of a few tags, as in 北京/ns or Oslo|LOC."""
    words = [word for line in filled for word in line.split()[:100]]
    tags = [match[2] for word in words if (match := _TAGGED_WORD.fullmatch(word[-100:]))]
    are_sentences = len(words) >= 2 * len(filled) > 0
    return are_sentences and len(tags) >= 0.95 * len(words) and len(set(tags)) <= len(tags) / 2


def tagged_words_table(name: str, lines: Iterator[str], labelled: bool) -> Table:
    """Read lines of word/tag items into a table of tokens and tags."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            words = _LINE_NUMBER.sub("", line).split()
            matches = [match for word in words if (match := _TAGGED_WORD.fullmatch(word))]
            if len(matches) < len(words):
                odd = next(word for word in words if not _TAGGED_WORD.fullmatch(word))
                raise RnnError(f"{name}, line {number}: expected word/tag; found {shorten(odd)!r}.")
            tokens = [match[1] for match in matches]
            tagged = {"tokens": tokens, "tags": [match[2] for match in matches]} if labelled else {}
            yield Row(number, {"text": join_tokens(tokens)[0], **tagged} if tokens else {})

    columns = ["text", "tokens", "tags"] if labelled else ["text"]
    return Table(name, columns, rows(), has_generated_columns=True)


def line_table(name: str, kind: str, lines: Iterator[str], labelled: bool) -> Table:
    parsers = {"lines": _bare, "label_first": _label_first, "fasttext": _fasttext}
    parsed = (parsers | {"lexicon": _lexicon})[kind](lines)
    columns = ["text", "label"] if labelled and kind != "lines" else ["text"]
    rows = (Row(number, dict(zip(columns, cells, strict=False))) for number, *cells in parsed)
    return Table(name, columns, rows, has_generated_columns=True)


def _bare(lines: Iterator[str]) -> Iterator[tuple[Any, ...]]:
    return ((number, line.removesuffix("\n")) for number, line in enumerate(lines, 1))


def _label_first(lines: Iterator[str]) -> Iterator[tuple[Any, ...]]:
    for number, line in enumerate(lines, 1):
        label, text, *_ = [*line.strip().split(None, 1), "", ""]
        yield number, text, label


def _fasttext(lines: Iterator[str]) -> Iterator[tuple[Any, ...]]:
    """Yield the line number, text and labels of each record in fastText's `__label__` format."""
    for number, record in _with_quoted_breaks(lines):
        leading = _LEADING_LABELS.match(record)
        if leading and (leading[0].rstrip().endswith((",", ";")) or "\n" in record):
            labels = re.findall(r'__label__([^\s,;"]+)', leading[0])
            text = record[leading.end() :]
            if len(text) > 1 and text[0] == text[-1] == '"':  # as a CSV writer quotes it
                text = text[1:-1].replace('""', '"')
        else:
            labels = FASTTEXT_LABEL.findall(record)
            text = FASTTEXT_LABEL.sub("", record)
        if labels and _OTHER_MARK.match(text.strip()):
            raise RnnError(
                f"Line {number} has a second kind of label, {text.split()[0]!r}. {HOW_TO_CONVERT}"
            )
        yield number, text.strip(), labels if len(labels) > 1 else "".join(labels)


def _with_quoted_breaks(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Join the lines of a quoted text, until the quote closes or the next label begins."""
    held: list[str] = []
    first = 0
    for number, line in enumerate(lines, 1):
        leading = _LEADING_LABELS.match(line)
        if held and leading:
            yield from enumerate(map(str.strip, held), first)
            held = []
        if held:
            held.append(line)
            if line.count('"') % 2:
                yield first, "".join(held).strip()
                held = []
        elif leading and line[leading.end() :].startswith('"') and line.count('"') % 2:
            first = number
            held = [line]
        else:
            yield number, line.strip()
    yield from enumerate(map(str.strip, held), first)
