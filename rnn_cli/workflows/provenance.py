"""Records in a run folder which rows its model was trained on."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnn_cli.data.corpus import Corpus
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.ledger import OTHER, TEST, TRAIN, UNLABELLED, Ledger
from rnn_cli.inference.learnt_guesses import LearntGuesses, is_withheld
from rnn_cli.inference.notices import FamiliarityFloor
from rnn_cli.inference.predictor import Predictor
from rnn_cli.runs.run import FAMILIARITY, GUESSED_TEXTS, LEDGER, VALIDATION_SCORES
from rnn_cli.system.storage import (
    write_array,
    write_arrays,
)
from rnn_cli.tasks.capabilities import HasConfidence, SuggestsLabels
from rnn_cli.training.train import Trained

LEARNT_SAMPLE = 1_000


class InheritedRows(NamedTuple):
    """Hashes of the rows that reach a model through another model's predictions."""

    labelled: np.ndarray
    unlabelled: np.ndarray
    mistakes: np.ndarray  # the rows that the other model got wrong while they were held out


def save_row_provenance(
    folder: Path, trained: Trained, corpus: Corpus, inherited: InheritedRows | None = None
) -> None:
    """Which texts it has seen, and how it did on those that were held out."""
    held_out = trained.calibration
    mistakes = held_out.rows.hashes[:0]
    if len(held_out.rows) and isinstance(held_out.task, SuggestsLabels):
        write_array(folder / FAMILIARITY, np.array(FamiliarityFloor.of(held_out.familiarity)))
    if len(held_out.rows) and isinstance(held_out.task, HasConfidence):
        confidence, right, worth = held_out.task.claims(held_out.rows, held_out.answers)
        has_a_claim_a_row = len(right) == len(held_out.rows)
        if inherited and has_a_claim_a_row:
            # Where the other model was trained on a row, this one is trusted on it no further
            # than the other was while the row was held out.
            was_mistaken = np.intersect1d(inherited.mistakes, inherited.labelled)
            right = right & ~np.isin(held_out.rows.hashes, was_mistaken)
        if has_a_claim_a_row:
            mistakes = held_out.rows.hashes[~right]
        claims = np.stack([confidence, right, np.full(len(right), worth)])
        write_array(folder / VALIDATION_SCORES, claims)

    learnt = corpus.parts != TEST if trained.refit_history else corpus.parts == TRAIN
    ledger = Ledger.of_rows(corpus.rows, corpus.parts)
    ledger = ledger._replace(learnt=learnt, mistaken=np.isin(ledger.rows, mistakes))
    ledger = ledger.plus(np.setdiff1d(trained.learnt_rows.part_hashes, ledger.texts), OTHER)
    ledger = ledger.plus(text_hashes(corpus.unlabelled), UNLABELLED)
    if inherited:
        ledger = ledger.plus(inherited.labelled, OTHER)
        ledger = ledger.plus(inherited.unlabelled, UNLABELLED)
    write_arrays(folder / LEDGER, ledger._asdict())


def save_learnt_guesses(
    folder: Path, predictor: Predictor, guessed: list[str], unlabelled: Sequence[str]
) -> None:
    withheld = list(compress(unlabelled, is_withheld(unlabelled)))
    learnt = sorted({*guessed} & {*unlabelled})
    if not (withheld and learnt and isinstance(predictor.task, HasConfidence)):
        return
    sample = learnt[:: len(learnt) // LEARNT_SAMPLE + 1]
    answers = (predictor.answer(Inputs.of_texts(texts), cache=True) for texts in (sample, withheld))
    guesses = LearntGuesses.measured(predictor.task, learnt, *answers)
    write_arrays(folder / GUESSED_TEXTS, guesses._asdict())
