"""Records in a run folder which rows its model was trained on."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.provenance import OTHER, TEST, TRAIN, UNLABELLED, RowProvenance
from rnn_cli.inference.input_warnings import OODThresholds
from rnn_cli.inference.predictor import Predictor
from rnn_cli.inference.pseudo_labels import PseudoLabelCalibrator, is_withheld
from rnn_cli.runs.run import (
    OOD_THRESHOLDS_FILE,
    PROVENANCE_FILE,
    PSEUDO_LABELS_FILE,
    VALIDATION_SCORES,
)
from rnn_cli.system.storage import (
    write_array,
    write_arrays,
)
from rnn_cli.tasks.capabilities import HasConfidence, SuggestsLabels
from rnn_cli.training.train import TrainOutput

CALIBRATION_SAMPLE_SIZE = 1_000


class InheritedRows(NamedTuple):
    """Hashes of the rows that reach a model through another model's predictions."""

    labelled: np.ndarray
    unlabelled: np.ndarray
    mistakes: np.ndarray  # the rows that the other model got wrong while they were held out


def save_row_provenance(
    folder: Path,
    trained: TrainOutput,
    splits: DatasetSplits,
    inherited: InheritedRows | None = None,
) -> None:
    """Save which rows the model was trained on, and its outcomes on the held-out ones."""
    held_out = trained.calibration
    mistakes = held_out.rows.hashes[:0]
    if len(held_out.rows) and isinstance(held_out.task, SuggestsLabels):
        write_array(folder / OOD_THRESHOLDS_FILE, np.array(OODThresholds.fit(held_out.ood_signals)))
    if len(held_out.rows) and isinstance(held_out.task, HasConfidence):
        confidence, is_correct, effective_fraction = held_out.task.confidence_outcomes(
            held_out.rows, held_out.decoded
        )
        has_one_per_row = len(is_correct) == len(held_out.rows)
        if inherited and has_one_per_row:
            # Where the other model was trained on a row, this one is trusted on it no further
            # than the other was while the row was held out.
            was_mistaken = np.intersect1d(inherited.mistakes, inherited.labelled)
            is_correct = is_correct & ~np.isin(held_out.rows.hashes, was_mistaken)
        if has_one_per_row:
            mistakes = held_out.rows.hashes[~is_correct]
        outcomes = np.stack([confidence, is_correct, np.full(len(is_correct), effective_fraction)])
        write_array(folder / VALIDATION_SCORES, outcomes)

    is_trained_on = splits.split_ids != TEST if trained.refit_history else splits.split_ids == TRAIN
    provenance = RowProvenance.from_examples(splits.rows, splits.split_ids)
    provenance = provenance._replace(
        learnt=is_trained_on, mistaken=np.isin(provenance.rows, mistakes)
    )
    provenance = provenance.append(
        np.setdiff1d(trained.train_rows.unit_hashes, provenance.texts), OTHER
    )
    provenance = provenance.append(text_hashes(splits.unlabelled), UNLABELLED)
    if inherited:
        provenance = provenance.append(inherited.labelled, OTHER)
        provenance = provenance.append(inherited.unlabelled, UNLABELLED)
    write_arrays(folder / PROVENANCE_FILE, provenance._asdict())


def save_pseudo_label_calibrator(
    folder: Path, predictor: Predictor, pseudo_labelled: list[str], unlabelled: Sequence[str]
) -> None:
    """Fit and save the correction for overconfidence on pseudo-labelled texts."""
    withheld = list(compress(unlabelled, is_withheld(unlabelled)))
    trained_texts = sorted({*pseudo_labelled} & {*unlabelled})
    if not (withheld and trained_texts and isinstance(predictor.task, HasConfidence)):
        return
    sample = trained_texts[:: len(trained_texts) // CALIBRATION_SAMPLE_SIZE + 1]
    decoded = (
        predictor.predict_decoded(Inputs.from_texts(texts), cache=True)
        for texts in (sample, withheld)
    )
    calibrator = PseudoLabelCalibrator.fit(predictor.task, trained_texts, *decoded)
    write_arrays(folder / PSEUDO_LABELS_FILE, calibrator._asdict())
