"""A `Dataset` into a `Corpus`: for a new run, or as an earlier run had it."""

import logging
from collections import defaultdict, deque
from dataclasses import replace

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.corpus import PART_NAMES, Corpus, DataRecord
from rnn_cli.data.examples import Dataset, Examples, OtherColumns
from rnn_cli.data.families import are_mostly_huge, in_huge_family, with_families
from rnn_cli.data.splits import hold_out, newest, one_stretch, without_copies
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, counted, listing, shorten

log = logging.getLogger(__name__)

TRAIN, VALIDATION, TEST = range(len(PART_NAMES))
UNKNOWN = -1


def split_dataset(dataset: Dataset, settings: DataConfig) -> Corpus:
    """Holds out test rows and validation rows, unless the data brings its own."""
    others = dataset.other_columns
    rows = with_families(_tidied(dataset, settings))
    announce_columns(rows, others, settings)
    descriptions = dataset.descriptions or rows.take([])
    is_validation = rows.marked_as("validation") | (np.arange(len(rows)) >= len(dataset.train))
    is_test = rows.marked_as("test")
    has_own_test = dataset.test is not None or bool(is_test.any())
    has_own_validation = bool(is_validation.any())
    if len(rows) and (is_validation | is_test).all():
        raise RnnError(f"{dataset.name}: the column {others.part!r} marks no row as 'train'.")
    if dataset.test and is_test.any():
        count = counted(int(is_test.sum()), "row")
        log.warning("There is another test set, so %s marked as test go unused.", count)

    def held_from_the_rest(purpose: str) -> np.ndarray:
        is_spare = ~(is_validation | is_test)
        spare = rows.where(is_spare)
        held = np.zeros(len(rows), bool)
        held[is_spare] = held_out_for(purpose, spare, settings)
        if getattr(settings, f"{purpose}_split") and not (held.any() or descriptions):
            raise _too_few(spare, purpose, others)
        return held

    if not has_own_test:
        is_test = held_from_the_rest("test")
    if not has_own_validation:
        is_validation = held_from_the_rest("validation")

    labelled, test = _without_test_rows(rows, is_test, dataset)
    is_validation = is_validation[~is_test]
    given = {"test": has_own_test, "validation": has_own_validation}
    record = DataRecord(
        name=dataset.name,
        train=int((~is_validation).sum()),
        validation=int(is_validation.sum()),
        test=len(test or ()),
        fingerprint=dataset.labelled.fingerprint(),
        test_fingerprint=dataset.test.fingerprint() if dataset.test else None,
        held_out=np.flatnonzero(is_test).tolist(),
        columns=list(dataset.columns),
        note=dataset.note,
        validation_rows=np.flatnonzero(is_validation).tolist(),
        left_out=dataset.left_out,
        has_own_validation=has_own_validation,
        other_columns=others._asdict(),
        notation=dataset.notation,
        split=described_split(rows, given, others, settings),
        descriptions=descriptions.to_records(),
        side_columns=list(dataset.side_columns),
    )
    return Corpus(labelled, is_validation, test, record)


def held_out_for(purpose: str, rows: Examples, settings: DataConfig) -> np.ndarray:
    """A mask of the rows for "test" or for "validation"."""
    share = getattr(settings, f"{purpose}_split")
    if rows.target.has_consecutive_rows:
        # What leads up to the test text is most worth learning, so validation takes the middle.
        stretch = one_stretch(rows, share, end=1 if purpose == "test" else (1 + share) / 2)
        return without_copies(rows, stretch)
    if settings.time:
        return newest(rows, share)
    return hold_out(rows, share, settings.seed + (1 if purpose == "validation" else 0))


def announce_columns(rows: Examples, others: OtherColumns, settings: DataConfig) -> None:
    for key, asked in (("group", settings.group_column), ("time", settings.time)):
        if asked and not getattr(others, key):
            raise RnnError(f"data.{key} is '{asked}', but the data has no such column.")
    if settings.pair_column and not others.pair:
        raise RnnError("data.pair is for a table of texts with classes or ratings.")
    if settings.columns and not rows.inputs.side_columns:
        raise RnnError(
            "data.columns: the data has no column to add. It is for a table of texts with classes "
            "or ratings."
        )
    if others.group and not settings.group:
        log.info(
            "Rows with the same %r stay in one part, so the score is for new ones. If the model "
            "will only ever see these same ones, set data.group=none.",
            others.group,
        )
    if others.time and (undated := sum(info.time is None for info in rows.info)):
        log.warning("Without a date, and so taken as the oldest: %s.", counted(undated, "row"))


def described_split(
    rows: Examples, given: dict[str, bool], others: OtherColumns, settings: DataConfig
) -> str:
    """`given` says, of the test and the validation rows, whether the data has its own."""
    clauses = []
    if own := [part for part, is_given in given.items() if is_given]:
        how = f"as the column {others.part!r} marks them" if others.part else "as given"
        clauses.append(f"{' and '.join(own)} rows {how}")
    shares = {part: getattr(settings, f"{part}_split") for part in given if part not in own}
    drawn = ", then ".join(f"{share:.0%} for {part}" for part, share in shares.items() if share)
    if drawn and others.time:
        clauses.append(f"by {others.time!r}, the newest {drawn}")
    elif drawn and rows.target.has_consecutive_rows:
        clauses.append(f"{drawn}, each as one stretch of the text")
    elif drawn:
        clauses.append(f"{drawn}, at random{_kept_together(rows, others)}")
    return "; ".join(clauses) or "every row is learnt"


def _kept_together(rows: Examples, others: OtherColumns) -> str:
    families = rows.families
    related = np.count_nonzero(np.bincount(families)[families] > 1)
    if not related:
        return ""
    what = f"the rows of each {others.group!r}" if others.group else f"{related:,} near-copies"
    clause = f", keeping {what} together"
    is_huge = in_huge_family(families)
    if is_huge.any() and not are_mostly_huge(families):
        example = shorten(rows.texts[is_huge.argmax()], 40)
        clause += f". {is_huge.sum():,} such rows, as {example!r}, are too many to hold out"
    return clause


def _too_few(rows: Examples, purpose: str, others: OtherColumns) -> RnnError:
    count = len(set(rows.families.tolist()))
    what = f"different texts ({count})"
    advice = "Add rows"
    if others.time:
        what = f"different times in {others.time!r}"
    elif rows.target.has_consecutive_rows:
        what = "lines"
        advice = "Give a longer text"
    elif others.group:
        what = f"groups of each class in {others.group!r}"
        advice = "Set data.group=none"
    return RnnError(
        f"Too few {what} to spare any for {purpose}. {advice}, or go without: "
        f"--set data.{purpose}_split=0"
    )


def changed_source(dataset: Dataset, settings: DataConfig, record: DataRecord) -> str | None:
    """The file that is not as the run read it."""
    if dataset.labelled.fingerprint() != record.fingerprint:
        return " or ".join(filter(None, (settings.source, *settings.extra, settings.validation)))
    if (dataset.test.fingerprint() if dataset.test else None) != record.test_fingerprint:
        return settings.test or settings.source
    return None


def split_as_recorded(dataset: Dataset, settings: DataConfig, record: DataRecord) -> Corpus:
    """The corpus of an earlier run, whose data has not changed."""
    rows = _tidied(dataset, settings)
    is_test = np.isin(np.arange(len(rows)), record.held_out)
    labelled, test = _without_test_rows(rows, is_test, dataset)
    is_validation = np.isin(np.arange(len(labelled)), record.validation_rows)
    return Corpus(labelled, is_validation, test, record)


def split_by_texts(
    dataset: Dataset, settings: DataConfig, record: DataRecord, row_parts: np.ndarray
) -> Corpus:
    """The same after rows were corrected, sorted, added or deleted.

    Each text goes to the part that it had, with today's label. One that had none is passed over.
    """
    rows = _tidied(dataset, settings)
    if dataset.test:
        was_test = row_parts[:, 1] == TEST
        own_test = dataset.test.where(np.isin(dataset.test.hashes, row_parts[was_test, 0]))
        dataset = replace(dataset, test=own_test)
        row_parts = row_parts[~was_test]
    waiting: dict[int, deque[int]] = defaultdict(deque)  # a repeated text may have had several
    for key, part in row_parts.tolist():
        waiting[key].append(part)
    parts = np.array([(waiting[key] or deque([UNKNOWN])).popleft() for key in rows.hashes.tolist()])
    rows = rows.where(parts != UNKNOWN)
    parts = parts[parts != UNKNOWN]
    labelled, test = _without_test_rows(rows, parts == TEST, dataset)
    return Corpus(labelled, parts[parts != TEST] == VALIDATION, test, record).as_kept()


def _tidied(dataset: Dataset, settings: DataConfig) -> Examples:
    known = dataset.descriptions.target.schema() if dataset.descriptions else ColumnSchema()
    rows = replace(dataset.labelled, target=dataset.labelled.target.tidied(settings, known))
    check_labels(dataset.name, rows, dataset.descriptions)
    return rows


def _without_test_rows(
    rows: Examples, is_test: np.ndarray, dataset: Dataset
) -> tuple[Examples, Examples | None]:
    """The other rows, and the test set: the data's own, or else those rows."""
    test = dataset.test or rows.where(is_test)
    if is_test.any():
        rows = rows.where(~is_test)
    known = rows + dataset.descriptions if dataset.descriptions else rows
    return rows, test.as_test_for(known.target.schema()) if test else None


def check_labels(source: str, rows: Examples, descriptions: Examples | None = None) -> None:
    if not descriptions:  # which were checked, and make any number of rows enough
        rows.target.check(source)
    elif others := [name for name in rows.target.names if name not in descriptions.target.names]:
        log.warning(
            "%s has labels that are not among the classes: %s. They are learnt too.",
            source,
            listing(others),
        )
