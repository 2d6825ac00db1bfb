"""The columns beside a text, as channels that are the same at each of its positions.

A number becomes its rank among the training rows', so that no unit and no outlier matters. A
category of few values is one-hot. One of many becomes the mean target of its rows, out of fold.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any, Self

import numpy as np

from rnn_cli.data.inputs import input_name
from rnn_cli.features.base import ByRow, Feature, FeatureSetup, LabelledTokens, Saved
from rnn_cli.readers.dates import SECONDS_A_DAY
from rnn_cli.readers.side_columns import MISSING, SideColumn, plain
from rnn_cli.system.storage import FileReader
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens, collect

log = logging.getLogger(__name__)

RANKS = np.linspace(0, 1, 201)
MOST_ONE_HOT = 12
MOST_OUTPUTS = 24  # whose means a category carries: those that vary most
MOST_KEYS = 50_000
PRIOR_ROWS = 3  # of the overall mean, in each category's
TYPICAL_CELLS = 8
CELLS_TO_JUDGE = 20
WORD = r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+"


@dataclass(frozen=True)
class NumberScale:
    knots: list[float]  # rising
    ranks: list[float]
    has_blanks: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        known = np.sort(values[np.isfinite(values)])
        if not len(known):
            return cls([0.0], [0.5], False)
        knots = np.unique(np.quantile(known, RANKS, method="nearest"))
        ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / (2 * len(known))
        return cls(knots.tolist(), ranks.tolist(), len(known) < len(values))

    def channels(self, values: np.ndarray) -> list[np.ndarray]:
        """A blank takes the middle rank, and has a flag if training met any."""
        is_blank = np.isnan(values)
        ranks = np.where(is_blank, 0.5, np.interp(values, self.knots, self.ranks))
        scaled = (ranks - 0.5) * 12**0.5  # to a spread of 1
        return [scaled, is_blank] if self.has_blanks else [scaled]


@dataclass(frozen=True)
class Encoding:
    """Of one column. It has either `scales`, `one_hot` values, or neither and then `means`."""

    column: SideColumn
    typical: list[str]  # cells from all over the training rows
    scales: list[NumberScale] = field(default_factory=list)
    one_hot: list[str] = field(default_factory=list)
    outputs: int = 0
    # For each of its `_keys`: [its mean targets, its rows].
    means: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def fit(cls, column: SideColumn, cells: Sequence[str], outputs: int) -> Self:
        if column.kind != "category":
            order = np.argsort(column.numbers(cells))
            typical = _evenly([cells[row] for row in order])
            return cls(column, typical, list(map(NumberScale.fit, _quantities(column, cells))))
        typical = _evenly(sorted(cells))
        values = sorted({*map(plain, set(cells))})
        if len(values) <= MOST_ONE_HOT:
            return cls(column, typical, one_hot=values)
        return cls(column, typical, outputs=min(outputs, MOST_OUTPUTS))

    def channels(self, cells: Sequence[str]) -> np.ndarray:
        """(rows, channels). A category that training never met gives zeros."""
        if self.scales:
            pairs = zip(self.scales, _quantities(self.column, cells), strict=True)
            return np.column_stack([c for scale, own in pairs for c in scale.channels(own)])
        keys = collect(map(_keys, cells))
        if self.one_hot:
            table = np.array(keys.lexicon, object)[:, None] == [f"={v}" for v in self.one_hot]
            return table[keys.entries.values[keys.entries.starts]]
        unseen = [0.0] * (self.outputs + 1)
        table = np.array([self.means.get(key, unseen) for key in keys.lexicon])
        return _mean_channels(keys.entries, table)

    def is_foreign(self, cells: Sequence[str]) -> bool:
        """Whether these are many, and none is of the kind that training met."""
        filled = list(islice((c for c in cells if plain(c) not in MISSING), CELLS_TO_JUDGE))
        if len(filled) < CELLS_TO_JUDGE:
            return False
        if self.scales:
            return bool(np.isnan(self.column.numbers(filled)).all())
        return bool(self.one_hot) and not {*map(plain, set(cells))} & {*self.one_hot}

    def learn(
        self, cells: Sequence[str], targets: np.ndarray, folds: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        if not self.outputs:
            return self, self.channels(cells)
        keys = collect(map(_keys, cells))
        channels = np.zeros((len(cells), 2 * self.outputs + 1))
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            channels[rows] = _mean_channels(
                keys.entries.take(rows), _key_means(keys, targets, folds != fold)
            )
        table = _key_means(keys, targets, np.ones(len(cells), bool))
        kept = np.argsort(-table[1:, -1], kind="stable")[:MOST_KEYS] + 1
        means = {keys.lexicon[entry]: table[entry].round(4).tolist() for entry in kept}
        return replace(self, means=means), channels


@dataclass(frozen=True)
class Columns(Feature):
    encodings: tuple[Encoding, ...]

    key = "columns"

    @property
    def names(self) -> list[str]:
        return [input_name(each.column.name) for each in self.encodings]

    @property
    def width(self) -> int:
        return sum(each.channels([""]).shape[1] for each in self.encodings)

    @property
    def row_width(self) -> int:
        return self.width

    @classmethod
    def fit(cls, setup: FeatureSetup) -> Self | None:
        columns = [SideColumn(**column) for column in setup.side_columns]
        encodings = tuple(
            Encoding.fit(column, list(setup.cells[input_name(column.name)]), setup.outputs)
            for column in columns
        )
        return cls(encodings) if encodings else None

    def learn(self, texts: LabelledTokens) -> tuple[Self, ByRow]:
        assert texts.targets is not None
        varied = np.sort(np.argsort(-texts.targets.std(axis=0), kind="stable")[:MOST_OUTPUTS])
        targets = texts.targets[:, varied]
        targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-6)
        learnt = [
            encoding.learn(texts.tokens.column(name).tolist(), targets, texts.folds)
            for name, encoding in zip(self.names, self.encodings, strict=True)
        ]
        encodings, channels = zip(*learnt, strict=True)
        return replace(self, encodings=encodings), _by_row(channels, texts.tokens)

    def transform(self, tokens: Tokens, cache: bool) -> ByRow:
        channels = []
        for name, encoding in zip(self.names, self.encodings, strict=True):
            cells = tokens.column(name).tolist()
            if encoding.is_foreign(cells):
                _warn_once(encoding.column.name, encoding.typical[0])
            channels.append(encoding.channels(cells))
        return _by_row(channels, tokens)

    def save(self) -> Saved:
        return Saved({"encodings": list(map(asdict, self.encodings))})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        encodings = []
        for own in entry["encodings"]:
            scales = [NumberScale(**scale) for scale in own["scales"]]
            encodings.append(
                Encoding(**own | {"column": SideColumn(*own["column"]), "scales": scales})
            )
        return cls(tuple(encodings))


@cache
def _warn_once(column: str, example: str) -> None:
    log.warning(
        "The cells of %r are unlike those in training, such as %r, so they tell the model nothing.",
        column,
        example,
    )


def _by_row(channels: Sequence[np.ndarray], tokens: Tokens) -> ByRow:
    return ByRow(np.hstack(channels).astype(np.float32), tokens.entries.lengths)


def _quantities(column: SideColumn, cells: Sequence[str]) -> list[np.ndarray]:
    """A date is also a day of the week, a time of year and a time of day."""
    values = column.numbers(cells)
    if column.kind == "number":
        return [values]
    days = values / SECONDS_A_DAY
    return [values, (np.floor(days) + 3) % 7, days % 365.2425, days % 1]  # 1970 began on a Thursday


def _keys(cell: str) -> list[str]:
    """The whole cell, and then its words, which tell of "Hardcover, May 2014" even if it is new."""
    whole = plain(cell)
    return [f"={whole}", *dict.fromkeys(re.findall(WORD, whole[:1_000]))]


def _key_means(keys: Tokens, targets: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """(keys, [mean targets, rows])"""
    owners = keys.entries.owners
    entries = keys.entries.values[is_counted[owners]]
    counted = targets[owners[is_counted[owners]]]
    rows = np.bincount(entries, minlength=len(keys.lexicon))
    sums = [np.bincount(entries, output, len(rows)) for output in counted.T]
    return np.column_stack([*(total / (rows + PRIOR_ROWS) for total in sums), rows])


def _mean_channels(keys: Ragged, table: np.ndarray) -> np.ndarray:
    """(rows, [the cell's means, how many rows they rest on, its words' means])"""
    whole = table[keys.values[keys.starts]]
    of_words = Ragged(table[keys.values], keys.lengths).sums() - whole
    words = np.maximum(keys.lengths - 1, 1)[:, None]
    rows = np.log1p(whole[:, -1:]) / 4
    return np.hstack([whole[:, :-1], rows, of_words[:, :-1] / np.sqrt(words)])


def _evenly(cells: list[str]) -> list[str]:
    places = (np.arange(TYPICAL_CELLS) + 0.5) * len(cells) / TYPICAL_CELLS
    return [cells[int(place)] for place in places]
