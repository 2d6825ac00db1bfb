"""The data of one run, in named parts: training, validation, test and unlabelled."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.families import with_families
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.ledger import PART_NAMES, TEST, TRAIN, VALIDATION
from rnn_cli.data.schema import Dialect, Schema
from rnn_cli.errors import counted
from rnn_cli.system.storage import digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataRecord:
    """What a run remembers of its data as a whole. Its `Ledger` has each row."""

    name: str
    schema: Schema
    dialect: Dialect
    fingerprint: str  # of the sources' rows
    train: int = 0
    validation: int = 0
    test: int = 0
    unit: str = "row"  # of those three
    split: str = ""  # how the parts were made, for people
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
        sizes = ", ".join(f"{getattr(self, part):,} {part}" for part in PART_NAMES)
        return sizes if self.unit == "row" else f"{sizes} {self.unit}s"

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"schema": self.schema.as_json()}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        record = cls(**document)
        schema = Schema.from_json(document["schema"])
        return replace(record, schema=schema, dialect=Dialect(**document["dialect"]))


@dataclass(frozen=True)
class Corpus:
    rows: Examples  # in their source's order, with those of any test file last
    parts: np.ndarray  # each row's place in `PART_NAMES`
    record: DataRecord
    unlabelled: Sequence[str] = ()

    @cached_property
    def train(self) -> Examples:
        return self.rows.where(self.parts == TRAIN)

    @cached_property
    def validation(self) -> Examples:
        return self.rows.where(self.parts == VALIDATION)

    @cached_property
    def labelled(self) -> Examples:
        """The training and the validation rows."""
        return self.rows.where(self.parts != TEST)

    @cached_property
    def test(self) -> Examples | None:
        return self.rows.where(self.parts == TEST) or None

    @cached_property
    def descriptions(self) -> Examples:
        records = self.record.descriptions
        return Examples.of([row["text"] for row in records], self.rows.target.from_records(records))

    @cached_property
    def with_descriptions(self) -> Examples:
        """The labelled rows and those, which together have every class."""
        return self.labelled + self.descriptions

    def counted(self) -> "Corpus":
        """With a record that has its parts' sizes and the labels that it learns."""
        sizes: dict[str, Any] = {
            name: self.rows.target.size(list(compress(self.rows.texts, self.parts == part)))
            for part, name in enumerate(PART_NAMES)
        }
        sizes["unit"] = self.rows.target.row_noun
        schema = replace(self.record.schema, labels=self.with_descriptions.target.known())
        return replace(self, record=replace(self.record, schema=schema, **sizes))

    def with_every_family(self) -> "Corpus":
        """Rows that were never split, such as a test file's, have none yet."""
        families = np.array([-1 if i.family is None else i.family for i in self.rows.info], int)
        if (families >= 0).all():
            return self
        for is_inside in (self.parts != TEST, self.parts == TEST):
            if (families[is_inside] < 0).any():
                own = with_families(self.rows.where(is_inside)).families
                families[is_inside] = families.max() + 1 + own
        return replace(self, rows=self.rows.with_info("family", families.tolist()))

    def with_families(self, families: np.ndarray) -> "Corpus":
        """An earlier run's, so that its folds and intervals come out the same. -1 is unknown."""
        if (families < 0).any():
            return self
        return replace(self, rows=self.rows.with_info("family", families.tolist()))

    def where(self, keep: np.ndarray) -> "Corpus":
        return replace(self, rows=self.rows.where(keep), parts=self.parts[keep])

    def without_validation(self) -> "Corpus":
        """Its validation rows become training rows."""
        return replace(self, parts=np.where(self.parts == VALIDATION, TRAIN, self.parts))

    def as_kept(self) -> "Corpus":
        """For rows that no file has. The run will hold them, with the test rows last."""
        order = np.argsort(self.parts == TEST, kind="stable")
        fingerprint = digest(
            [self.labelled.fingerprint(), self.test.fingerprint() if self.test else ""]
        )
        record = replace(self.record, fingerprint=fingerprint, kept=True)
        rows = self.rows.take(order.tolist())
        return replace(self, rows=rows, parts=self.parts[order], record=record).counted()

    def with_unlabelled(self, texts: Sequence[str]) -> "Corpus":
        """Those that are in another part are left out."""
        hashes = text_hashes(texts)
        scored = self.rows.where(self.parts != TRAIN)
        is_scored = np.isin(hashes, text_hashes(scored.texts + (scored.inputs.pairs or [])))
        is_learnt = np.isin(hashes, text_hashes(self.train.texts))
        texts = list(compress(texts, ~(is_scored | is_learnt)))
        notice = f"{counted(len(texts), 'unlabelled text')}."
        if is_scored.any() or is_learnt.any():
            notice += (
                f" Left out: {is_scored.sum():,} that are validation or test texts, and "
                f"{(is_learnt & ~is_scored).sum():,} that are training texts."
            )
        log.info("%s", notice)
        record = replace(self.record, unlabelled=len(texts), unlabelled_fingerprint=digest(texts))
        return replace(self, record=record, unlabelled=texts)
