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
from rnn_cli.data.out_of_fold import LabelSums
from rnn_cli.data.schema import Column
from rnn_cli.features.base import Feature, FeatureContext, LabelledTokens, RowFeatures, SavedFeature
from rnn_cli.system.storage import FileReader
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts, from_token_lists

RANKS = np.linspace(0, 1, 201)
MAX_ONE_HOT = 12
MAX_OUTPUTS = 24  # whose means a category carries: those that vary most
MAX_KEYS = 50_000
PRIOR_ROWS = 3  # of the overall mean, in each category's
TYPICAL_CELLS = 8
SECONDS_PER_DAY = 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class QuantileScaler:
    knots: list[float]  # rising
    ranks: list[float]
    has_blanks: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Fit a map from a number to its quantile among the training values."""
        finite = np.sort(values[np.isfinite(values)])
        if not len(finite):
            return cls([0.0], [0.5], False)
        knots = np.unique(np.quantile(finite, RANKS, method="nearest"))
        ranks = (finite.searchsorted(knots) + finite.searchsorted(knots, "right")) / (
            2 * len(finite)
        )
        return cls(knots.tolist(), ranks.tolist(), len(finite) < len(values))

    def channels(self, values: np.ndarray) -> list[np.ndarray]:
        """Scale values to ranks. A blank takes the middle one, and a flag if training had any."""
        is_blank = np.isnan(values)
        ranks = np.where(is_blank, 0.5, np.interp(values, self.knots, self.ranks))
        scaled = (ranks - 0.5) * 12**0.5  # to a spread of 1
        return [scaled, is_blank] if self.has_blanks else [scaled]


@dataclass(frozen=True)
class ColumnEncoder:
    """Encodes one column, by quantile `scales`, as `one_hot` values, or else by target `means`."""

    key: str
    kind: str  # as in `OutputColumn`
    typical: list[Any]  # values from all over the training rows, with a date in seconds
    scales: list[QuantileScaler] = field(default_factory=list)
    one_hot: list[str] = field(default_factory=list)
    outputs: int = 0
    # For each of its `_category_keys`: [its mean targets, its rows].
    means: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def fit(cls, column: Column, cells: Sequence[Cell], outputs: int) -> Self:
        """Choose a column's encoding from its kind and its number of distinct values."""
        if column.kind != "category":
            numbers = np.sort([cell.number for cell in cells]).tolist()
            typical = [None if math.isnan(number) else number for number in _sample_evenly(numbers)]
            scales = list(map(QuantileScaler.fit, _numeric_components(column.kind, cells)))
            return cls(column.key, column.kind, typical, scales)
        values = sorted(str(cell.value) for cell in cells)
        encoder = cls(column.key, column.kind, _sample_evenly(values))
        if len(set(values)) <= MAX_ONE_HOT:
            return replace(encoder, one_hot=sorted(set(values)))
        return replace(encoder, outputs=min(outputs, MAX_OUTPUTS))

    def channels(self, cells: Sequence[Cell]) -> np.ndarray:
        """Encode cells as (rows, channels). An unseen category gives zeros."""
        if self.scales:
            pairs = zip(self.scales, _numeric_components(self.kind, cells), strict=True)
            return np.column_stack([c for scale, values in pairs for c in scale.channels(values)])
        keys = from_token_lists(map(_category_keys, cells))
        if self.one_hot:
            table = np.array(keys.unique_tokens, object)[:, None] == [f"={v}" for v in self.one_hot]
            return table[keys.token_indices.values[keys.token_indices.starts]]
        unseen = [0.0] * (self.outputs + 1)
        table = np.array([self.means.get(key, unseen) for key in keys.unique_tokens])
        return _mean_channels(keys.token_indices, table)

    @property
    def typical_cells(self) -> list[Cell]:
        if self.kind != "date":
            return [Cell("", value) for value in self.typical]
        return [Cell("", None if s is None else EPOCH + timedelta(seconds=s)) for s in self.typical]

    def commonest_values(self, max_count: int) -> list[str]:
        """Return up to `max_count` of a category's values."""
        seen = self.one_hot or [key[1:] for key in self.means if key.startswith("=")]
        return list(filter(None, seen))[:max_count]

    def can_use(self, cell: Cell) -> bool:
        """Return whether a cell is informative. A blank is only if training had blanks too."""
        if self.scales:
            return cell.value is not None or (cell.is_blank and self.scales[0].has_blanks)
        if self.one_hot:
            return cell.value in self.one_hot
        return f"={cell.value}" in self.means or any(
            key in self.means for key in _category_keys(cell)
        )

    def fit_transform(
        self, cells: Sequence[Cell], targets: np.ndarray, folds: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Fit a category's target means, and return them with out-of-fold training channels."""
        if not self.outputs:
            return self, self.channels(cells)
        keys = from_token_lists(map(_category_keys, cells))
        by_key = LabelSums(
            keys.token_indices.values, keys.token_indices.row_ids, targets.astype(float), folds
        )
        channels = np.zeros((len(cells), 2 * self.outputs + 1))
        for is_inside, *sums in by_key.out_of_fold():
            fold_keys = keys.token_indices.take(np.flatnonzero(is_inside))
            channels[is_inside] = _mean_channels(fold_keys, _key_means(*sums))
        table = _key_means(*by_key.sums())
        kept = np.argsort(-table[1:, -1], kind="stable")[:MAX_KEYS] + 1
        means = {keys.unique_tokens[index]: table[index].round(4).tolist() for index in kept}
        return replace(self, means=means), channels


@dataclass(frozen=True)
class TabularFeatures(Feature):
    encodings: tuple[ColumnEncoder, ...]

    key = "columns"

    @cached_property
    def width(self) -> int:
        return sum(each.channels([Cell("", None)]).shape[1] for each in self.encodings)

    @property
    def row_width(self) -> int:
        return self.width

    @classmethod
    def from_context(cls, context: FeatureContext) -> Self | None:
        encodings = tuple(
            ColumnEncoder.fit(c, context.cells[c.key], context.outputs) for c in context.columns
        )
        return cls(encodings) if encodings else None

    def fit_transform(self, texts: LabelledTokens) -> tuple[Self, RowFeatures]:
        """Fit each column's target encoding on the outputs that vary most."""
        assert texts.targets is not None
        varied = np.sort(np.argsort(-texts.targets.std(axis=0), kind="stable")[:MAX_OUTPUTS])
        targets = texts.targets[:, varied]
        targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-6)
        cells = texts.tokens.cells
        fitted = [
            each.fit_transform(cells[each.key], targets, texts.folds) for each in self.encodings
        ]
        encodings, channels = zip(*fitted, strict=True)
        return replace(self, encodings=encodings), _by_row(channels, texts.tokens)

    def transform(self, tokens: TokenizedTexts, cache: bool) -> RowFeatures:
        blanks = [Cell("", None)] * len(tokens)  # for tokens alone, whose vectors are looked at
        cells = (tokens.cells.get(each.key, blanks) for each in self.encodings)
        return _by_row(list(map(ColumnEncoder.channels, self.encodings, cells)), tokens)

    def save(self) -> SavedFeature:
        return SavedFeature({"encodings": list(map(asdict, self.encodings))})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        encodings = []
        for saved in entry["encodings"]:
            scales = [QuantileScaler(**scale) for scale in saved["scales"]]
            encodings.append(ColumnEncoder(**saved | {"scales": scales}))
        return cls(tuple(encodings))


def _by_row(channels: Sequence[np.ndarray], tokens: TokenizedTexts) -> RowFeatures:
    return RowFeatures(np.hstack(channels).astype(np.float32), tokens.token_indices.lengths)


def _numeric_components(kind: str, cells: Sequence[Cell]) -> list[np.ndarray]:
    """Return a column's numbers. A date adds its weekday, day of the year and time of day."""
    values = np.array([cell.number for cell in cells], float)
    if kind == "number":
        return [values]
    days = values / SECONDS_PER_DAY
    return [values, (np.floor(days) + 3) % 7, days % 365.2425, days % 1]  # 1970 began on a Thursday


def _category_keys(cell: Cell) -> list[str]:
    """Return keys for the whole cell and for its words, which help with an unseen value."""
    whole = str(cell.value)
    return [f"={whole}", *dict.fromkeys(re.findall(WORD, whole[:1_000]))]


def _key_means(sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return (keys, [smoothed mean targets, row count])."""
    return np.column_stack([sums / (rows[:, None] + PRIOR_ROWS), rows])


def _mean_channels(keys: Ragged, table: np.ndarray) -> np.ndarray:
    """Return (rows, [the cell's target means, their log count, its words' target means])."""
    whole = table[keys.values[keys.starts]]
    of_words = Ragged(table[keys.values], keys.lengths).sums() - whole
    words = np.maximum(keys.lengths - 1, 1)[:, None]
    rows = np.log1p(whole[:, -1:]) / 4
    return np.hstack([whole[:, :-1], rows, of_words[:, :-1] / np.sqrt(words)])


def _sample_evenly(cells: list[Any]) -> list[Any]:
    indices = (np.arange(TYPICAL_CELLS) + 0.5) * len(cells) / TYPICAL_CELLS
    return [cells[int(index)] for index in indices]
