"""The data of one run, as training, validation, test and unlabelled splits."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.provenance import SPLIT_NAMES, TEST, TRAIN, VALIDATION
from rnn_cli.data.schema import Dialect, Schema
from rnn_cli.data.split_groups import with_split_groups
from rnn_cli.errors import pluralize
from rnn_cli.system.storage import digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DatasetInfo:
    """Metadata of a run's dataset. Its `RowProvenance` describes each row."""

    name: str
    schema: Schema
    dialect: Dialect
    fingerprint: str  # of the sources' rows
    train: int = 0
    validation: int = 0
    test: int = 0
    unit: str = "row"  # of those three
    split: str = ""  # how the splits were made, for people
    note: str | None = None
    left_out: int = 0  # rows of the source that could not be used
    has_own_validation: bool = False  # as against rows that were split off
    has_test_file: bool = False  # as against rows of the training source
    kept: bool = False  # whether the run holds the rows themselves, for want of a file
    unlabelled: int = 0
    unlabelled_fingerprint: str | None = None
    inherited_test: int = 0  # under `--from`: so many of the first test rows were the old run's
    # From `--classes`: each class's name and descriptions, as `Examples.to_records` gives them.
    descriptions: list[dict[str, Any]] = field(default_factory=list)

    @property
    def sizes(self) -> str:
        sizes = ", ".join(f"{getattr(self, part):,} {part}" for part in SPLIT_NAMES)
        return sizes if self.unit == "row" else f"{sizes} {self.unit}s"

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"schema": self.schema.as_json()}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        info = cls(**document)
        schema = Schema.from_json(document["schema"])
        return replace(info, schema=schema, dialect=Dialect(**document["dialect"]))


@dataclass(frozen=True)
class DatasetSplits:
    rows: Examples  # in their source's order, with those of any test file last
    split_ids: np.ndarray  # each row's place in `SPLIT_NAMES`
    dataset_info: DatasetInfo
    unlabelled: Sequence[str] = ()

    @cached_property
    def train(self) -> Examples:
        return self.rows.where(self.split_ids == TRAIN)

    @cached_property
    def validation(self) -> Examples:
        return self.rows.where(self.split_ids == VALIDATION)

    @cached_property
    def labelled(self) -> Examples:
        """The training and the validation rows."""
        return self.rows.where(self.split_ids != TEST)

    @cached_property
    def test(self) -> Examples | None:
        return self.rows.where(self.split_ids == TEST) or None

    @cached_property
    def descriptions(self) -> Examples:
        records = self.dataset_info.descriptions
        return Examples.from_inputs(
            [row["text"] for row in records], self.rows.target.from_records(records)
        )

    @cached_property
    def with_descriptions(self) -> Examples:
        """The labelled rows and the class descriptions, which together have every class."""
        return self.labelled + self.descriptions

    def with_counts(self) -> "DatasetSplits":
        """Record the size of each split, and the training labels, in the dataset's metadata."""
        sizes: dict[str, Any] = {
            name: self.rows.target.size(list(compress(self.rows.texts, self.split_ids == split_id)))
            for split_id, name in enumerate(SPLIT_NAMES)
        }
        sizes["unit"] = self.rows.target.row_noun
        schema = replace(self.dataset_info.schema, labels=self.with_descriptions.target.label_set())
        return replace(self, dataset_info=replace(self.dataset_info, schema=schema, **sizes))

    def fill_split_groups(self) -> "DatasetSplits":
        """Assign split groups to the rows that have none yet, such as a test file's."""
        split_groups = np.array(
            [-1 if i.split_group is None else i.split_group for i in self.rows.info], int
        )
        if (split_groups >= 0).all():
            return self
        for is_inside in (self.split_ids != TEST, self.split_ids == TEST):
            if (split_groups[is_inside] < 0).any():
                new_groups = with_split_groups(self.rows.where(is_inside)).split_groups
                split_groups[is_inside] = split_groups.max() + 1 + new_groups
        return replace(self, rows=self.rows.with_info("split_group", split_groups.tolist()))

    def with_split_groups(self, split_groups: np.ndarray) -> "DatasetSplits":
        """Restore an earlier run's split groups, so that its folds come out the same."""
        if (split_groups < 0).any():
            return self
        return replace(self, rows=self.rows.with_info("split_group", split_groups.tolist()))

    def where(self, keep: np.ndarray) -> "DatasetSplits":
        return replace(self, rows=self.rows.where(keep), split_ids=self.split_ids[keep])

    def without_validation(self) -> "DatasetSplits":
        """Move the validation rows into the training split."""
        return replace(
            self, split_ids=np.where(self.split_ids == VALIDATION, TRAIN, self.split_ids)
        )

    def as_stored(self) -> "DatasetSplits":
        """Mark the rows to be stored in the run folder, with the test rows last."""
        order = np.argsort(self.split_ids == TEST, kind="stable")
        fingerprint = digest(
            [self.labelled.fingerprint(), self.test.fingerprint() if self.test else ""]
        )
        info = replace(self.dataset_info, fingerprint=fingerprint, kept=True)
        rows = self.rows.take(order.tolist())
        return replace(
            self, rows=rows, split_ids=self.split_ids[order], dataset_info=info
        ).with_counts()

    def with_unlabelled(self, texts: Sequence[str]) -> "DatasetSplits":
        """Add unlabelled texts, leaving out those that are in a labelled split."""
        hashes = text_hashes(texts)
        held_out = self.rows.where(self.split_ids != TRAIN)
        is_held_out = np.isin(hashes, text_hashes(held_out.texts + (held_out.inputs.pairs or [])))
        is_train = np.isin(hashes, text_hashes(self.train.texts))
        texts = list(compress(texts, ~(is_held_out | is_train)))
        notice = f"{pluralize(len(texts), 'unlabelled text')}."
        if is_held_out.any() or is_train.any():
            notice += (
                f" Left out: {is_held_out.sum():,} that are validation or test texts, and "
                f"{(is_train & ~is_held_out).sum():,} that are training texts."
            )
        log.info("%s", notice)
        info = replace(
            self.dataset_info, unlabelled=len(texts), unlabelled_fingerprint=digest(texts)
        )
        return replace(self, dataset_info=info, unlabelled=texts)
