"""Everything that only earlier formats need. Other code sees a run as today's format has it."""

import json
import logging
import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.corpus import Corpus, DataRecord, split_as_recorded
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.identity import hashes_of
from rnn_cli.data.labels import label_names
from rnn_cli.data.splits import hold_out
from rnn_cli.errors import RnnError
from rnn_cli.system.storage import pack_strings, read_arrays, unpack_strings, write_arrays

if TYPE_CHECKING:
    from rnn_cli.runs.folder import Run

log = logging.getLogger(__name__)

# Settings that an earlier format lacked. A search from then goes on while these are unchanged.
NEWER_KEYS = (
    *("data.extra", "data.unlabelled", "data.format", "data.header"),
    *("data.multi_label", "data.class_names", "tokenizer.rules"),
    *("features.letter_case", "features.pairs", "features.encoder_layers", "data.classes"),
    *("training.cross_validate", "training.learn_names"),
    *("features.encoder", "embedding.in_8_bits", "model.linear", "training.teacher"),
)
# With these, the confidence is what it was: the probability, times the root of the share of known
# words, times the similarity.
PRODUCT_CONFIDENCE = {"margin": 1e-15, "least_known": 1.0, "least_similarity": 1.0}
# A checkpoint's history had these as a list.
EPOCH_KEYS = ("epoch", "loss", "accuracy", "val_loss", "val_accuracy", "val_micro_f1", "seconds")


def upgraded(name: str, document: Any, version: int) -> Any:
    """A run's JSON file of that name."""
    if name == "run.json":
        document.setdefault("sources", {})
        document["config"]["data"].setdefault("task", "classification")
        if document["data"].get("validation_rows", []) is None:
            del document["data"]["validation_rows"]
        if version == 1:
            document["config"]["tokenizer"].setdefault("rules", 1)
    if name == "labels.json" and version < 3:
        document |= {"own_thresholds": {}, "confidence": PRODUCT_CONFIDENCE}
    if name == "tokenizer.json":
        if version == 1:
            document["settings"].setdefault("rules", 1)
        if version == 2 and document["encoder"]:
            document["encoder"].setdefault("weight_bits", 8)
            document["encoder"].setdefault("by_word", False)
            document["encoder"].setdefault("gives_sentence_vectors", True)  # so read as they are
            document["encoder"].setdefault("standard", None)
    return document


def knows_its_texts(run: "Run") -> bool:
    """Whether its folder has the hash of every text that it learnt, through a teacher too."""
    return run.format_version > 2 or (run.format_version == 2 and not run.config.training.teacher)


def learnt_rows(run: "Run", corpus: Corpus) -> Examples:
    """Where the folder does not say. A student's teacher may have learnt the validation rows."""
    training = run.config.training
    return corpus.labelled if training.refit or training.teacher else corpus.train


def hashes_as_stored(run: "Run", texts: list[str]) -> np.ndarray | None:
    """Format 2 told a text from its copy with an apostrophe, or with other line ends."""
    return hashes_of(text.strip().casefold() for text in texts) if run.format_version == 2 else None


def corpus_of_earlier_format(
    run: "Run", settings: DataConfig, rows_at_most: int | None
) -> Corpus | None:
    """Format 1 did not record its validation rows, and parted repeated texts in choosing them."""
    if "validation_rows" in run.manifest["data"]:
        return None
    record = run.data
    dataset = _as_format_1_read(settings, record, rows_at_most)
    corpus = split_as_recorded(dataset, settings, record)
    all_different = replace(corpus.labelled, texts=list(map(str, range(len(corpus.labelled)))))
    is_validation = hold_out(all_different, settings.validation_split, settings.seed + 1)
    record = replace(record, validation_rows=np.flatnonzero(is_validation).tolist())
    return replace(corpus, is_validation=is_validation, record=record)


def _as_format_1_read(
    settings: DataConfig, record: DataRecord, rows_at_most: int | None
) -> Dataset:
    """It passed over a dev part and class names, split no label unasked, and kept empty lists."""
    from rnn_cli.readers.reading import read_parts

    datasets = []
    errors = []
    for multi_label in (None, False, True):
        plain = settings.model_copy(update={"class_names": False, "multi_label": multi_label})
        try:
            dataset = replace(read_parts(plain, name=record.name), validation=None)
        except RnnError as error:
            errors.append(error)
            continue
        datasets.append(dataset.first_rows(rows_at_most))
        if datasets[-1].train.fingerprint() == record.fingerprint:
            return datasets[-1]
    if not datasets:
        raise errors[0]
    return datasets[0]


def ready_to_resume(run: "Run", corpus: Corpus) -> Config:
    """Upgrades an unfinished run's checkpoints, and returns the settings to go on with."""
    if run.format_version > 2:
        return run.config
    config = run.config
    # Tokens of equal frequency were numbered in another order where these are set.
    has_other_ids = (
        config.features.encoder or config.tokenizer.level == "piece" or corpus.unlabelled
    )
    checkpoints = list(run.path.glob("checkpoint*.npz"))
    if checkpoints and has_other_ids:
        log.info("An earlier rnn began this run on other inputs, so its training starts over.")
    for path in checkpoints:
        if has_other_ids:
            path.unlink()
            continue
        with suppress(Exception):  # a damaged one is named when the training reads it
            arrays = read_arrays(path)
            lines = [json.loads(line) for line in unpack_strings(arrays["history"])]
            if isinstance(lines[0], list):
                epochs = (dict(zip(EPOCH_KEYS, line, strict=True)) for line in lines)
                write_arrays(path, arrays | {"history": pack_strings(map(json.dumps, epochs))})
    if run.format_version == 1 and config.training.epochs == "auto":
        epochs_then = {"epochs": _format_1_epochs(run, corpus.labelled)}
        config = config.model_copy(
            update={"training": config.training.model_copy(update=epochs_then)}
        )
    return config


def _format_1_epochs(run: "Run", rows: Examples) -> int:
    steps = 1_200 if rows.multi_label else min(300 + 18 * len(label_names(rows)), 3_000)
    steps_in_an_epoch = math.ceil(run.data.train / run.config.training.batch_size)
    return min(max(round(steps / steps_in_an_epoch), 3), 100)
