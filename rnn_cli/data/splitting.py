"""A `Dataset` into a `Corpus`: for a new run, or as an earlier run had it."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.corpus import Corpus, DataRecord
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.families import share_with_a_known_text, shared_text_note, with_families
from rnn_cli.data.groups import are_mostly_huge, in_huge_family
from rnn_cli.data.leaks import without_leaks
from rnn_cli.data.ledger import PART_NAMES, TEST, TRAIN, VALIDATION, Ledger
from rnn_cli.data.schema import KnownLabels, Schema
from rnn_cli.data.splits import hold_out, newest
from rnn_cli.errors import Choice, Question, RnnError, counted, listing, shorten

log = logging.getLogger(__name__)

UNKNOWN = -1


def split_dataset(dataset: Dataset, settings: DataConfig, drawn: Sequence[int] = ()) -> Corpus:
    """Holds out test rows and validation rows, unless the data brings its own.

    `drawn` is each training row's part, if several targets share one split.
    """
    schema = dataset.schema
    rows = _tidied(dataset, settings)
    parts = np.where(np.arange(len(rows)) < len(dataset.train), UNKNOWN, VALIDATION)
    # Where the data brings all its parts, families make only the folds. Those should be no
    # stricter than its own split, or the model learns to distrust evidence that will hold.
    is_loose = share_with_a_known_text(rows, parts == VALIDATION) > 0.5
    rows = with_families(rows, may_share_a_text=is_loose and dataset.test is not None)
    announce_columns(rows, schema, settings)
    for part in (VALIDATION, TEST):
        parts[rows.marked_as(PART_NAMES[part])] = part
    if len(rows) and UNKNOWN not in parts:
        raise RnnError(f"{dataset.name}: {listing(schema.names('part'))} marks no row as 'train'.")

    given = {TEST: dataset.test is not None or TEST in parts, VALIDATION: VALIDATION in parts}
    for part in (part for part, is_given in given.items() if not is_given):
        spare = parts == UNKNOWN
        if drawn:
            parts[np.flatnonzero(np.equal(drawn, part))] = part
        else:
            draw(parts, part, spare, rows, settings)
        is_wanted = getattr(settings, f"{PART_NAMES[part]}_split") and not dataset.descriptions
        if is_wanted and part not in parts:
            raise _too_few(rows.where(spare), PART_NAMES[part], schema)
    parts[parts == UNKNOWN] = TRAIN
    if dataset.test and TEST in parts:
        count = counted(int((parts == TEST).sum()), "row")
        log.warning("There is another test set, so %s marked as test go unused.", count)
        rows = rows.where(parts != TEST)
        parts = parts[parts != TEST]

    record = DataRecord(
        name=dataset.name,
        schema=schema,
        dialect=dataset.dialect,
        fingerprint=dataset.fingerprint(),
        split=described_split(rows, parts, given, schema, settings),
        note=dataset.note,
        left_out=dataset.left_out,
        has_own_validation=given[VALIDATION],
        has_test_file=dataset.test is not None,
        descriptions=dataset.descriptions.to_records() if dataset.descriptions else [],
    )
    corpus = with_test_file(Corpus(rows, parts, record), dataset.test).counted()
    return without_leaks(corpus, dataset) if settings.wants_all_columns else corpus


def draw(
    parts: np.ndarray, part: int, is_spare: np.ndarray, rows: Examples, settings: DataConfig
) -> None:
    """Gives that part its share of the spare rows."""
    share = getattr(settings, f"{PART_NAMES[part]}_split")
    spare = rows.where(is_spare)
    is_drawn = spare.target.held_out(spare.texts, PART_NAMES[part], share)
    if is_drawn is None and settings.time:
        is_drawn = newest(spare, share, by_family=bool(settings.group_columns))
    elif is_drawn is None:
        is_drawn = hold_out(spare, share, settings.seed + (1 if part == VALIDATION else 0))
    parts[np.flatnonzero(is_spare)[is_drawn]] = part


def announce_columns(rows: Examples, schema: Schema, settings: DataConfig) -> None:
    if settings.group_columns and not schema.names("group"):
        raise RnnError(
            f"data.group is {listing(settings.group_columns)}; the data has no such column."
        )
    if settings.time and not schema.names("time"):
        raise RnnError(f"data.time is '{settings.time}', but the data has no such column.")
    if settings.pair_column and not schema.names("pair"):
        raise RnnError("data.pair is for a table of texts with classes or ratings.")
    if settings.columns and not schema.names("input"):
        raise RnnError(
            "data.columns: the data has no column to add. It is for a table of texts with classes "
            "or ratings."
        )
    if schema.names("group") and not settings.group:
        log.info(
            "Rows with the same %s stay in one part, so the score is for unseen ids. If new rows "
            "will have these same ids, set data.group=none.",
            " or ".join(map(repr, schema.names("group"))),
        )
    if schema.names("time") and (undated := sum(info.time is None for info in rows.info)):
        log.warning("Without a date, and so taken as the oldest: %s.", counted(undated, "row"))


def described_split(
    rows: Examples, parts: np.ndarray, given: dict[int, bool], schema: Schema, settings: DataConfig
) -> str:
    """`given` says, of the test and the validation rows, whether the data has its own."""
    clauses = []
    if own := [PART_NAMES[part] for part, is_given in given.items() if is_given]:
        marker = listing(schema.names("part"))
        how = f"as the column {marker} marks them" if marker else "as given"
        clauses.append(f"{' and '.join(own)} rows {how}")
    names = [PART_NAMES[part] for part, is_given in given.items() if not is_given]
    shares = {name: getattr(settings, f"{name}_split") for name in names}
    drawn = ", then ".join(f"{share:.0%} for {name}" for name, share in shares.items() if share)
    groups = " and ".join(map(repr, schema.names("group")))
    if drawn and (how_held_out := rows.target.how_held_out()):
        clauses.append(f"{drawn}, {how_held_out}")
    elif drawn and schema.names("time"):
        whole = (
            f", where each {groups} goes whole, by its first date" if settings.group_columns else ""
        )
        clauses.append(f"by {listing(schema.names('time'))}, the newest {drawn}{whole}")
    elif drawn:
        note = shared_text_note(rows, parts == (TEST if TEST in parts else VALIDATION))
        clauses.append(f"{drawn}, at random{_kept_together(rows, groups)}{note}")
    return "; ".join(clauses) or "every row is learnt"


def _kept_together(rows: Examples, groups: str) -> str:
    families = rows.families
    related = np.count_nonzero(np.bincount(families)[families] > 1)
    if not related:
        return ""
    what = "near-copies" if rows.inputs.pairs is None else "rows that share a text"
    clause = (
        f", keeping {f'the rows of each {groups}' if groups else f'{related:,} {what}'} together"
    )
    is_huge = in_huge_family(families)
    if is_huge.any() and not are_mostly_huge(families):
        example = shorten(rows.texts[is_huge.argmax()], 40)
        clause += f". {is_huge.sum():,} such rows, as {example!r}, are too many to hold out"
    return clause


def _too_few(rows: Examples, purpose: str, schema: Schema) -> Question:
    what = f"different texts ({len(set(rows.families.tolist()))})"
    choices = [Choice(f"To train without a {purpose} set", {f"{purpose}_split": 0})]
    if schema.names("group"):
        what = f"groups of each class in {listing(schema.names('group'))}"
        choices.insert(0, Choice("To let a group's rows be split up", {"group": "none"}))
    elif schema.names("time"):
        what = f"different times in {listing(schema.names('time'))}"
    return Question(f"Too few {what} to hold any out for the {purpose} set.", choices)


def split_as_recorded(
    dataset: Dataset, settings: DataConfig, record: DataRecord, ledger: Ledger
) -> Corpus:
    """The corpus of an earlier run, whose data has not changed."""
    rows = _tidied(dataset, settings)
    if dataset.test:
        rows = rows.where(~rows.marked_as("test"))
    corpus = with_test_file(Corpus(rows, ledger.parts[: len(rows)], record), dataset.test)
    return corpus.with_families(ledger.families)


def split_by_hashes(
    dataset: Dataset, settings: DataConfig, record: DataRecord, ledger: Ledger, hashes: np.ndarray
) -> Corpus:
    """The same after rows were corrected, sorted, added or deleted. `hashes` are of `all_rows`.

    Each text goes to the part that it had, with today's label. One that had none is passed over.
    """
    waiting: dict[tuple[int, bool], deque[int]] = defaultdict(deque)  # a text may be repeated
    for key, part in zip(ledger.rows.tolist(), ledger.parts.tolist(), strict=True):
        waiting[key, part == TEST and dataset.test is not None].append(part)
    rows = _tidied(dataset, settings)
    found = (waiting[key, place >= len(rows)] for place, key in enumerate(hashes.tolist()))
    parts = np.array([own.popleft() if own else UNKNOWN for own in found])
    corpus = Corpus(rows, parts[: len(rows)], record).where(parts[: len(rows)] != UNKNOWN)
    test = dataset.test and dataset.test.where(parts[len(rows) :] != UNKNOWN)
    return with_test_file(corpus, test).as_kept() if len(corpus.rows) else corpus


def _tidied(dataset: Dataset, settings: DataConfig) -> Examples:
    known = dataset.descriptions.target.known() if dataset.descriptions else KnownLabels()
    rows = replace(dataset.labelled, target=dataset.labelled.target.tidied(settings, known))
    check_labels(dataset.name, rows, dataset.descriptions)
    return rows


def with_test_file(corpus: Corpus, rows: Examples | None) -> Corpus:
    """Also warns of test labels that training lacks."""
    known = corpus.with_descriptions.target.known()
    if not rows:
        if corpus.test:
            corpus.test.as_test_for(known)
        return corpus
    parts = np.append(corpus.parts, np.full(len(rows), TEST))
    return replace(corpus, rows=corpus.rows + rows.as_test_for(known), parts=parts)


def check_labels(source: str, rows: Examples, descriptions: Examples | None = None) -> None:
    if not descriptions:  # which were checked, and make any number of rows enough
        rows.target.check(source)
    elif others := [name for name in rows.target.names if name not in descriptions.target.names]:
        log.warning(
            "%s has labels that are not among the classes: %s. They are learnt too.",
            source,
            listing(others),
        )
