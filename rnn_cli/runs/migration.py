"""Everything that only earlier formats need. Other code sees a run as today's format has it.

The folder itself is left as it is, since it may be read-only, or in use by the rnn that wrote it.
"""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np

from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.config.stored import upgrade_stored_config
from rnn_cli.data.corpus import Corpus, DataRecord
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.identity import hashes_of, text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.splitting import changed_source
from rnn_cli.encoders.encoder import GRAPH_FILE
from rnn_cli.errors import RnnError
from rnn_cli.runs.run import CHECKPOINTS, FORMAT_VERSION, VALIDATION_SCORES, VALIDATION_TEXTS, Run
from rnn_cli.system.storage import pack_strings, read_arrays, unpack_strings, write_arrays

log = logging.getLogger(__name__)

T = TypeVar("T")
NO_MATCH = "(?!)"
# With these, the confidence is what it was: the probability, times the root of the share of known
# words, times the similarity.
PRODUCT_CONFIDENCE = {"margin": 1e-15, "least_known": 1.0, "least_similarity": 1.0}
# A checkpoint's history had these as a list.
EPOCH_KEYS = ("epoch", "loss", "accuracy", "val_loss", "val_accuracy", "val_micro_f1", "seconds")


@dataclass
class OlderRun(Run):
    has_first_splitting_rules: bool = False  # which differ from today's only outside ASCII

    @classmethod
    def upgraded(cls, path: Path, manifest: dict[str, Any]) -> Self:
        config = manifest["config"]
        rules = config["tokenizer"].get("rules", min(manifest["format_version"], 2))
        upgrade_stored_config(config)
        config["data"].setdefault("task", "classification")
        if config["data"]["task"] == "tagging":
            manifest["data"].setdefault("notation", "characters")
        manifest.setdefault("sources", {})
        manifest.setdefault("checksums", {})
        if manifest["data"].get("validation_rows", []) is None:
            del manifest["data"]["validation_rows"]
        return cls(path, manifest, has_first_splitting_rules=rules == 1)

    @property
    def version(self) -> int:
        """It becomes today's when a resumed run finishes."""
        return self.manifest["format_version"]

    # Its files

    def document(self, name: str) -> Any:
        document = super().document(name)
        with self.blaming(name):
            if name == "tokenizer.json":
                self._upgrade_tokenizer(document)
            if name == "labels.json":
                document = {"own_thresholds": {}, "confidence": PRODUCT_CONFIDENCE} | document
            if name == "metrics.json":
                self._upgrade_metrics(document)
        return document

    def _upgrade_tokenizer(self, document: dict[str, Any]) -> None:
        document["settings"].pop("rules", None)
        document.setdefault("located_tokens", None)
        document.setdefault("sentence_end", None)
        document.setdefault("running", None)
        if document["patterns"] and self.has_first_splitting_rules:
            document["patterns"].setdefault("dotted_i", NO_MATCH)
        if encoder := document.get("encoder"):
            encoder.setdefault("by_word", False)
            encoder.setdefault("gives_sentence_vectors", True)  # so they are read as they are
            encoder.setdefault("standard", None)
            encoder.setdefault("joins_unspaced", False)
            encoder.setdefault("of_pairs", False)

    def _upgrade_metrics(self, document: dict[str, Any]) -> None:
        document.setdefault("pretrained", self.config.pretrained)
        for scores in map(document.get, ("test", "validation", "teacher")):
            if scores and "micro_f1" in scores:
                scores.setdefault("averaged_without_rows", [])
            if scores and self.document("labels.json")["task"] == "multi-label":
                scores.setdefault("micro_f1_interval", [scores["micro_f1"]] * 2)  # as for none

    def read(self, name: str, parse: Callable[[Path], T]) -> T:
        content = super().read(name, parse)
        if name == GRAPH_FILE and self._has_wide_encoder_weights:
            return cast(T, _with_unsigned_weights(cast(bytes, content)))
        if name == VALIDATION_SCORES:  # in which every claim was taken as independent
            scores = cast(np.ndarray, content)
            return cast(T, np.pad(scores, [(0, 3 - len(scores)), (0, 0)], constant_values=1))
        return content

    @property
    def _has_wide_encoder_weights(self) -> bool:
        if self.version == FORMAT_VERSION:
            return False
        entry = (
            self.manifest["sources"].get("encoder") or self.document("tokenizer.json")["encoder"]
        )
        return entry.get("weight_bits", 8) == 8

    # Its rows

    @property
    def _recorded_its_validation_rows(self) -> bool:
        return "validation_rows" in self.manifest["data"]

    @property
    def _rows_in_its_source(self) -> int:
        return self.data.train + self.data.validation + len(self.data.held_out)

    def _read_again(self, settings: DataConfig) -> Dataset:
        if self._recorded_its_validation_rows:
            return self._read_with_plain_line_ends(settings)
        read = self._read_with_plain_line_ends
        return _as_format_1_read(read, settings, self.data, self._rows_in_its_source)

    def _read_with_plain_line_ends(self, settings: DataConfig) -> Dataset:
        """A cell's CR was not kept. Spans point into the text that has it, so theirs stays."""
        dataset = super()._read_again(settings)
        if dataset.train.target.points_into_text or not changed_source(
            dataset, settings, self.data
        ):
            return dataset
        parts: dict[str, Any] = {}
        for name in ("train", "validation", "test"):
            if rows := getattr(dataset, name):
                texts = (re.sub(r"\r\n?", "\n", text) for text in rows.texts)
                parts[name] = replace(rows, inputs=rows.inputs.with_texts(texts))
        return replace(dataset, **parts)

    def _split_as_recorded(self, dataset: Dataset, settings: DataConfig) -> Corpus:
        corpus = super()._split_as_recorded(dataset, settings)
        if self._recorded_its_validation_rows:
            return corpus
        is_validation = _format_1_validation(corpus.labelled, settings)
        record = replace(self.data, validation_rows=np.flatnonzero(is_validation).tolist())
        return replace(corpus, is_validation=is_validation, record=record)

    def _row_parts(self, dataset: Dataset, settings: DataConfig) -> np.ndarray | None:
        """It recorded its rows by their places, so those must still hold the same texts."""
        dataset = _first_rows(dataset, self._rows_in_its_source)
        if len(dataset.labelled) < self._rows_in_its_source:
            return None
        if not changed_source(dataset, settings, self.data):
            return self._split_as_recorded(dataset, settings).row_parts()
        if self.version == 1:
            return None
        corpus = self._split_as_recorded(dataset, settings)
        is_in_place = np.isin(corpus.train.hashes, super().labelled_hashes()).all()
        return corpus.row_parts() if is_in_place else None

    def labelled_hashes(self) -> np.ndarray:
        """Format 1 stored none, and format 2 none of a teacher's. Then only the data tells."""
        training = self.config.training
        if self.version > 2 or (self.version == 2 and not training.teacher):
            return super().labelled_hashes()
        try:
            corpus = self.corpus()
        except RnnError as error:
            raise RnnError(
                f"{self.path} is an older run, and needs its data to tell which rows it learnt. "
                f"{error}"
            ) from error
        return (corpus.labelled if training.refit or training.teacher else corpus.train).hashes

    @cached_property
    def _hashes_if_known(self) -> np.ndarray | None:
        try:
            return self.labelled_hashes() if self.version == 1 else super().labelled_hashes()
        except RnnError as error:
            if self.version > 1:
                raise
            log.warning("Texts that the model was trained on will pass for new ones. %s", error)
            return None

    def was_trained_on(self, inputs: Inputs) -> np.ndarray:
        texts = inputs.texts
        if self._hashes_if_known is None:
            return np.zeros(len(texts), bool)
        found = np.isin(text_hashes(texts), self._hashes_if_known)
        if self.version == 2:  # it told a text from its copy with an apostrophe or other line ends
            found |= np.isin(hashes_of(t.strip().casefold() for t in texts), self._hashes_if_known)
        return found

    def learnt_parts(self, rows: Examples) -> np.ndarray | None:
        return None if self._hashes_if_known is None else self.was_trained_on(rows.inputs)

    def mistakes(self) -> np.ndarray:
        claims = self.validation_claims()
        if claims is None or not claims.right.any():  # as a student of format 2 could record
            return text_hashes([])
        if self.has(VALIDATION_TEXTS):
            return super().mistakes()
        with suppress(RnnError):  # its data may be gone
            return self.corpus().validation.hashes[~claims.right]
        return text_hashes([])

    # Going on with it

    def settings_to_resume(self, corpus: Corpus) -> Config:
        """Also upgrades its checkpoints, or removes them if today's inputs would not fit them."""
        checkpoints = list(self.path.glob(CHECKPOINTS))
        if checkpoints and self._had_other_inputs(corpus):
            log.info("An earlier rnn began this run on other inputs, so its training starts over.")
            for path in checkpoints:
                path.unlink()
        for path in self.path.glob(CHECKPOINTS):
            _upgrade_history(path)
        self.has_first_splitting_rules = False
        training = self.config.training
        if self.version == 1 and training.epochs == "auto":
            training = training.model_copy(
                update={"epochs": _format_1_epochs(self, corpus.labelled)}
            )
        return self.config.model_copy(update={"training": training})

    def _had_other_inputs(self, corpus: Corpus) -> bool:
        if self.has_first_splitting_rules and not all(map(str.isascii, corpus.labelled.texts)):
            return True
        # Tokens of equal frequency were numbered in another order where these are set.
        reads_pieces = self.config.features.encoder or self.config.tokenizer.level == "piece"
        return self.version < 3 and bool(reads_pieces or corpus.unlabelled)


def _upgrade_history(checkpoint: Path) -> None:
    with suppress(Exception):  # a damaged one is named when the training reads it
        arrays = read_arrays(checkpoint)
        lines = [json.loads(line) for line in unpack_strings(arrays["history"])]
        if isinstance(lines[0], list):
            epochs = (dict(zip(EPOCH_KEYS, line, strict=True)) for line in lines)
            write_arrays(checkpoint, arrays | {"history": pack_strings(map(json.dumps, epochs))})


def _first_rows(dataset: Dataset, count: int) -> Dataset:
    """Without the training rows that were added at its end."""
    kept = min(count - len(dataset.validation or ()), len(dataset.train))
    return replace(dataset, train=dataset.train.take(range(kept)))


def _as_format_1_read(
    read: Callable[[DataConfig], Dataset], settings: DataConfig, record: DataRecord, rows: int
) -> Dataset:
    """It passed over a dev part and class names, split no label unasked, and kept empty lists."""
    datasets = []
    errors = []
    for multi_label in (None, False, True):
        plain = settings.model_copy(update={"class_names": False, "multi_label": multi_label})
        try:
            datasets.append(replace(read(plain), validation=None))
        except RnnError as error:
            errors.append(error)
            continue
        if _first_rows(datasets[-1], rows).train.fingerprint() == record.fingerprint:
            return datasets[-1]
    if not datasets:
        raise errors[0]
    return datasets[0]


def _format_1_validation(rows: Examples, settings: DataConfig) -> np.ndarray:
    """Format 1 did not record these rows, so they are drawn again by its own rule."""
    counts = rows.target.counts()
    classes = defaultdict(list)
    for row, names in enumerate(rows.target.labels):
        classes[min(names, key=lambda name: (counts[name], name), default="")].append(row)
    rank = np.random.default_rng(settings.seed + 1).permutation(50)
    held = np.zeros(len(rows), bool)
    owed = 0.0
    for own in classes.values():
        order = np.argsort(rank[np.arange(len(own)) * 50 // len(own)], kind="stable")
        wanted = settings.validation_split * len(own)
        owed += wanted
        count = min(max(round(owed), 0), math.ceil(wanted), len(own) - 1)
        held[np.array(own)[order[:count]]] = True
        owed -= count
    return held


def _format_1_epochs(run: Run, rows: Examples) -> int:
    steps = 1_200 if rows.target.multi_label else min(300 + 18 * len(rows.target.names), 3_000)
    steps_in_an_epoch = math.ceil(run.data.train / run.config.training.batch_size)
    return min(max(round(steps / steps_in_an_epoch), 3), 100)


def _with_unsigned_weights(graph: bytes) -> bytes:
    """An encoder's signed weights of 8 whole bits overflow on some x86 CPUs. Shifted by 128, they
    give the same products on any."""
    import onnx
    from onnx import numpy_helper

    model = onnx.load_from_string(graph)
    constants = {constant.name: constant for constant in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "MatMulIntegerToFloat":
            weights = constants[node.input[1]]
            shifted = numpy_helper.to_array(weights).astype(np.int16) + 128
            weights.CopyFrom(numpy_helper.from_array(shifted.astype(np.uint8), weights.name))
            node.input.append(node.input[4])  # the inputs' zero point, which is 128 too
    return model.SerializeToString()
