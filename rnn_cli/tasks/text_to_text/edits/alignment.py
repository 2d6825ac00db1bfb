"""Align a source with its target, and turn the target into one edit for each source token."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import cache, partial
from math import log1p
from typing import NamedTuple

import regex

# A word, a number or any other character, with the whitespace before it.
TOKEN = regex.compile(
    r"(?V1)\s*(?:[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]]+(?:['’]\p{Latin}+)?|\X)"
)
REPEATS = regex.compile(r"(\p{L})\1{2,}")
FORMS: dict[str, Callable[[str], str]] = {
    "same": str,
    "lower": str.lower,
    "title": str.capitalize,
    "upper": str.upper,
    "single": partial(REPEATS.sub, r"\1"),  # as "sooo" becomes "so"
    "double": partial(REPEATS.sub, r"\1\1"),
}
MAX_SUFFIX = 2  # letters that an edit may add to any word, as "goin" becomes "going"
SAMPLE = 500
MIN_TOKENS = 2.5  # in the mean source
MIN_COPIED = 0.5
MAX_MOVED = 0.1  # of the source tokens. Edits cannot reorder them
MAX_BLOCK = 400  # source tokens times target tokens, to search for their best alignment


class Edit(NamedTuple):
    """What becomes of a token. One that keeps the token applies to any word."""

    space: str | None = None  # before it. None: as in the source
    before: str = ""
    form: str | None = "same"  # None drops the token, so that `before` replaces it
    after: str = ""

    def apply(self, token: str) -> str:
        word = token.lstrip()
        space = token.removesuffix(word) if self.space is None else self.space
        return space + self.before + (FORMS[self.form](word) if self.form else "") + self.after

    @classmethod
    def between(cls, token: str, result: str) -> "Edit":
        """Return the most general edit that turns a token into the result."""
        word = token.lstrip()
        written = result.lstrip()
        space = result.removesuffix(written)
        edit = cls(None if space == token.removesuffix(word) and written else space)
        pieces = tokenize(written)
        for form, change in FORMS.items():
            for index, piece in enumerate(pieces):
                if piece.lstrip() == change(word):
                    before = "".join(pieces[: index + 1]).removesuffix(change(word))
                    return edit._replace(
                        before=before, form=form, after="".join(pieces[index + 1 :])
                    )
        if written.startswith(word) and len(written) - len(word) <= min(MAX_SUFFIX, len(word) / 3):
            return edit._replace(after=written.removeprefix(word))
        return edit._replace(before=written, form=None)


KEEP = Edit()


def tokenize(text: str) -> list[str]:
    return TOKEN.findall(text.strip())


def _keys(tokens: Sequence[str]) -> list[str]:
    return [token.lstrip().casefold() for token in tokens]


def is_mostly_copied(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """Return whether these are sentences whose tokens mostly recur in the target, in order."""
    totals: Counter[str] = Counter()
    pairs = list(zip(sources, targets, strict=True))[:: len(sources) // SAMPLE + 1]
    for pair in pairs:
        source, target = (_keys(tokenize(text[:2_000])) for text in pair)
        blocks = SequenceMatcher(None, source, target, autojunk=False).get_matching_blocks()
        copied = sum(block.size for block in blocks)
        totals["source"] += len(source)
        totals["target"] += len(target)
        totals["copied"] += copied
        totals["moved"] += (Counter(source) & Counter(target)).total() - copied
        # A word that is spelt out, as in "w a l k", needs its letters rewritten together.
        totals["letters"] += sum(bool(regex.fullmatch(r"\p{LC}", token)) for token in target)
    return (
        totals["source"] >= MIN_TOKENS * max(len(pairs), 1)
        and 2 * totals["copied"] >= MIN_COPIED * (totals["source"] + totals["target"])
        and totals["moved"] <= MAX_MOVED * totals["source"]
        and totals["letters"] < totals["target"] / 2
    )


def align(sources: Sequence[str], targets: Sequence[str]) -> list[list[Edit]]:
    """Return an edit for each token of each source. Together they give its target."""
    pairs = zip(map(tokenize, sources), map(tokenize, targets), strict=True)
    blocks = [_blocks(source, target) for source, target in pairs]
    # Where a lone word changed, its replacement is plain. Those settle the longer stretches.
    lexicon: dict[str, Counter[str]] = defaultdict(Counter)
    for source, target in (block for row in blocks for block in row if len(block[0]) == 1):
        lexicon[_keys(source)[0]]["".join(_keys(target))] += 1
    between = cache(Edit.between)
    return [
        [
            between(token, result)
            for source, target in row
            for token, result in zip(source, _distribute(source, target, lexicon), strict=True)
        ]
        for row in blocks
    ]


def _blocks(source: list[str], target: list[str]) -> list[tuple[list[str], list[str]]]:
    """Cut a pair into copied tokens and changed stretches. An insertion joins its neighbour."""
    blocks: list[tuple[list[str], list[str]]] = []
    opening: list[str] = []
    matcher = SequenceMatcher(None, _keys(source), _keys(target), autojunk=False)
    for kind, start, stop, first, last in matcher.get_opcodes():
        if kind == "equal":
            copies = zip(source[start:stop], target[first:last], strict=True)
            blocks += [([token], [copy]) for token, copy in copies]
        elif kind == "insert":
            (blocks[-1][1] if blocks else opening).extend(target[first:last])
        else:
            blocks.append((source[start:stop], target[first:last]))
    if blocks:
        blocks[0][1][:0] = opening
    return blocks


def _distribute(
    source: list[str], target: list[str], lexicon: dict[str, Counter[str]]
) -> list[str]:
    """Give each source token a run of the target's tokens, by likeness and known replacements."""
    if len(source) == 1 or len(source) * len(target) > MAX_BLOCK:
        return ["".join(target), *[""] * (len(source) - 1)]
    words = _keys(source)
    keys = _keys(target)

    @cache
    def best(index: int, start: int) -> tuple[float, list[str]]:
        if index == len(source):
            return (0 if start == len(target) else -1e9), []
        options = []
        for stop in range(start, len(target) + 1):
            result = "".join(keys[start:stop])
            score = log1p(lexicon[words[index]][result]) + (stop - start == 1) / 4
            score += SequenceMatcher(None, words[index], result).quick_ratio()
            later, results = best(index + 1, stop)
            options.append((score + later, ["".join(target[start:stop]), *results]))
        return max(options)

    return best(0, 0)[1]
