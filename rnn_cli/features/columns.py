"""The columns beside a text, as channels that are the same at each of its positions.

A number becomes its rank among the training rows', so that no unit and no outlier matters. A
category of few values is one-hot. One of many becomes the mean target of its rows, out of fold.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np

from rnn_cli.data.inputs import WORD, Cell
from rnn_cli.data.out_of_fold import KeyTable
from rnn_cli.data.schema import Column
from rnn_cli.features.base import ByRow, Feature, FeatureSetup, LabelledTokens, Saved
from rnn_cli.system.storage import FileReader
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens, collect

RANKS = np.linspace(0, 1, 201)
MOST_ONE_HOT = 12
MOST_OUTPUTS = 24  # whose means a category carries: those that vary most
MOST_KEYS = 50_000
PRIOR_ROWS = 3  # of the overall mean, in each category's
TYPICAL_CELLS = 8
SECONDS_A_DAY = 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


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

    key: str
    kind: str  # as in `Column`
    typical: list[Any]  # values from all over the training rows, with a date in seconds
    scales: list[NumberScale] = field(default_factory=list)
    one_hot: list[str] = field(default_factory=list)
    outputs: int = 0
    # For each of its `_keys`: [its mean targets, its rows].
    means: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def fit(cls, column: Column, cells: Sequence[Cell], outputs: int) -> Self:
        if column.kind != "category":
            numbers = np.sort([cell.number for cell in cells]).tolist()
            typical = [None if math.isnan(number) else number for number in _evenly(numbers)]
            scales = list(map(NumberScale.fit, _quantities(column.kind, cells)))
            return cls(column.key, column.kind, typical, scales)
        values = sorted(str(cell.value) for cell in cells)
        own = cls(column.key, column.kind, _evenly(values))
        if len(set(values)) <= MOST_ONE_HOT:
            return replace(own, one_hot=sorted(set(values)))
        return replace(own, outputs=min(outputs, MOST_OUTPUTS))

    def channels(self, cells: Sequence[Cell]) -> np.ndarray:
        """(rows, channels). A category that training never met gives zeros."""
        if self.scales:
            pairs = zip(self.scales, _quantities(self.kind, cells), strict=True)
            return np.column_stack([c for scale, own in pairs for c in scale.channels(own)])
        keys = collect(map(_keys, cells))
        if self.one_hot:
            table = np.array(keys.lexicon, object)[:, None] == [f"={v}" for v in self.one_hot]
            return table[keys.entries.values[keys.entries.starts]]
        unseen = [0.0] * (self.outputs + 1)
        table = np.array([self.means.get(key, unseen) for key in keys.lexicon])
        return _mean_channels(keys.entries, table)

    @property
    def typical_cells(self) -> list[Cell]:
        if self.kind != "date":
            return [Cell("", value) for value in self.typical]
        return [Cell("", None if s is None else EPOCH + timedelta(seconds=s)) for s in self.typical]

    def commonest(self, most: int) -> list[str]:
        """Of a category's values."""
        seen = self.one_hot or [key[1:] for key in self.means if key.startswith("=")]
        return list(filter(None, seen))[:most]

    def can_use(self, cell: Cell) -> bool:
        """A blank says something only if training had blanks too."""
        if self.scales:
            return cell.value is not None or (cell.is_blank and self.scales[0].has_blanks)
        if self.one_hot:
            return cell.value in self.one_hot
        return f"={cell.value}" in self.means or any(key in self.means for key in _keys(cell))

    def learn(
        self, cells: Sequence[Cell], targets: np.ndarray, folds: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        if not self.outputs:
            return self, self.channels(cells)
        keys = collect(map(_keys, cells))
        by_key = KeyTable(keys.entries.values, keys.entries.owners, targets.astype(float), folds)
        channels = np.zeros((len(cells), 2 * self.outputs + 1))
        for is_inside, *sums in by_key.out_of_fold():
            own_keys = keys.entries.take(np.flatnonzero(is_inside))
            channels[is_inside] = _mean_channels(own_keys, _key_means(*sums))
        table = _key_means(*by_key.sums())
        kept = np.argsort(-table[1:, -1], kind="stable")[:MOST_KEYS] + 1
        means = {keys.lexicon[entry]: table[entry].round(4).tolist() for entry in kept}
        return replace(self, means=means), channels


@dataclass(frozen=True)
class Columns(Feature):
    encodings: tuple[Encoding, ...]

    key = "columns"

    @cached_property
    def width(self) -> int:
        return sum(each.channels([Cell("", None)]).shape[1] for each in self.encodings)

    @property
    def row_width(self) -> int:
        return self.width

    @classmethod
    def fit(cls, setup: FeatureSetup) -> Self | None:
        encodings = tuple(Encoding.fit(c, setup.cells[c.key], setup.outputs) for c in setup.columns)
        return cls(encodings) if encodings else None

    def learn(self, texts: LabelledTokens) -> tuple[Self, ByRow]:
        assert texts.targets is not None
        varied = np.sort(np.argsort(-texts.targets.std(axis=0), kind="stable")[:MOST_OUTPUTS])
        targets = texts.targets[:, varied]
        targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-6)
        cells = texts.tokens.cells
        learnt = [each.learn(cells[each.key], targets, texts.folds) for each in self.encodings]
        encodings, channels = zip(*learnt, strict=True)
        return replace(self, encodings=encodings), _by_row(channels, texts.tokens)

    def transform(self, tokens: Tokens, cache: bool) -> ByRow:
        blanks = [Cell("", None)] * len(tokens)  # for tokens alone, whose vectors are looked at
        cells = (tokens.cells.get(each.key, blanks) for each in self.encodings)
        return _by_row(list(map(Encoding.channels, self.encodings, cells)), tokens)

    def save(self) -> Saved:
        return Saved({"encodings": list(map(asdict, self.encodings))})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        encodings = []
        for own in entry["encodings"]:
            scales = [NumberScale(**scale) for scale in own["scales"]]
            encodings.append(Encoding(**own | {"scales": scales}))
        return cls(tuple(encodings))


def _by_row(channels: Sequence[np.ndarray], tokens: Tokens) -> ByRow:
    return ByRow(np.hstack(channels).astype(np.float32), tokens.entries.lengths)


def _quantities(kind: str, cells: Sequence[Cell]) -> list[np.ndarray]:
    """A date is also a day of the week, a time of year and a time of day."""
    values = np.array([cell.number for cell in cells], float)
    if kind == "number":
        return [values]
    days = values / SECONDS_A_DAY
    return [values, (np.floor(days) + 3) % 7, days % 365.2425, days % 1]  # 1970 began on a Thursday


def _keys(cell: Cell) -> list[str]:
    """The whole cell, and then its words, which tell of "Hardcover, May 2014" even if it is new."""
    whole = str(cell.value)
    return [f"={whole}", *dict.fromkeys(re.findall(WORD, whole[:1_000]))]


def _key_means(sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(keys, [mean targets, rows])"""
    return np.column_stack([sums / (rows[:, None] + PRIOR_ROWS), rows])


def _mean_channels(keys: Ragged, table: np.ndarray) -> np.ndarray:
    """(rows, [the cell's means, how many rows they rest on, its words' means])"""
    whole = table[keys.values[keys.starts]]
    of_words = Ragged(table[keys.values], keys.lengths).sums() - whole
    words = np.maximum(keys.lengths - 1, 1)[:, None]
    rows = np.log1p(whole[:, -1:]) / 4
    return np.hstack([whole[:, :-1], rows, of_words[:, :-1] / np.sqrt(words)])


def _evenly(cells: list[Any]) -> list[Any]:
    places = (np.arange(TYPICAL_CELLS) + 0.5) * len(cells) / TYPICAL_CELLS
    return [cells[int(place)] for place in places]
