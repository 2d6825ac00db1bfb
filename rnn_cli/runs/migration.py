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
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.dataset_splits import DatasetInfo, DatasetSplits
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.identity import canonical, hash_strings, text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.provenance import TEST, TRAIN, VALIDATION, RowProvenance
from rnn_cli.data.schema import Column, Dialect, KnownLabels, Schema, input_key
from rnn_cli.data.splitting import split_as_recorded
from rnn_cli.encoders.encoder import GRAPH_FILE
from rnn_cli.errors import RnnError
from rnn_cli.readers.applying import parse_cell
from rnn_cli.runs.run import CHECKPOINTS, VALIDATION_SCORES, Run
from rnn_cli.system.storage import (
    digest,
    pack_strings,
    read_array,
    read_arrays,
    unpack_strings,
    write_arrays,
)
from rnn_cli.tasks import TASK_FACTORIES

log = logging.getLogger(__name__)

T = TypeVar("T")
# What ledger.npz holds now. All but the first two are arrays of hashes.
ROW_PARTS = "row-parts.npy"  # (rows, [hash, split]), with the test rows last
FAMILIES = "families.npy"  # in that order, with the test rows numbered apart
VALIDATION_TEXTS = "validation-texts.npy"  # in the order of their scores
LABELLED_TEXTS = "trained-texts.npy"
UNLABELLED_TEXTS = "unlabelled-texts.npy"
NO_MATCH = "(?!)"
UNSEEN_WEIGHT = 0.01  # format 5 linked targets only where new pairs were at most this common
# These keep the confidence as it was: the probability, times the root of the fraction of known
# words, times the similarity.
PRODUCT_CONFIDENCE = {"margin": 1e-15, "least_known": 1.0, "least_similarity": 1.0}
# A checkpoint's history had these as a list.
EPOCH_KEYS = ("epoch", "loss", "accuracy", "val_loss", "val_accuracy", "val_micro_f1", "seconds")


def upgrade_config(sections: dict[str, Any]) -> None:
    """Update an older run's config in place, as read from its manifest or its config.yaml."""
    if isinstance(tokenizer := sections.get("tokenizer"), dict):
        tokenizer.pop("rules", None)  # the run has its patterns in tokenizer.json
    if isinstance(model := sections.get("model"), dict):
        model.setdefault("gate_start", "keras")


def pin_decoder(manifest: dict[str, Any]) -> None:
    """Give a text-to-text run of format 5 the one decoder that it could have, in place."""
    if manifest["config"]["data"].get("task") == "text_to_text":
        manifest["config"]["model"].setdefault("decoder", "attention")


def upgrade_joint_model(agreement: dict[str, Any], runs: dict[str, Run]) -> dict[str, Any]:
    """Convert format 5's allowed combinations of labels to links between pairs of targets."""
    classes = {
        name: list(labels.classes)
        for name, run in runs.items()
        if (labels := run.data.schema.labels).classes and not labels.multi_label
    }
    links = []
    for group in agreement["linked"]:
        columns = dict(zip(group["targets"], zip(*group["combinations"], strict=True), strict=True))
        targets = sorted(columns, key=lambda name: len(classes[name]))
        for index, target in enumerate(targets[1:], 1):
            pairs_with = {
                other: {*filter(all, zip(columns[other], columns[target], strict=True))}
                for other in reversed(targets[:index])
            }
            nearest = min(pairs_with, key=lambda other: len(pairs_with[other]))
            pairs = sorted(pairs_with[nearest])
            links.append(
                {"targets": [nearest, target], "pairs": pairs, "unseen_weight": UNSEEN_WEIGHT}
            )
    # A class and its subclasses both had a rule, which would now count twice.
    linked = [{*group["targets"]} for group in agreement["linked"]]
    blank: dict[str, dict[str, list[str]]] = {}
    for target, rules in agreement["blank"].items():
        for other in sorted(rules, key=lambda name: len(classes[name])):
            if not any(
                {other, kept} <= group for kept in blank.get(target, ()) for group in linked
            ):
                blank.setdefault(target, {})[other] = rules[other]
    involved = {name for target, rules in blank.items() for name in (target, *rules)}.union(*linked)
    classes = {name: labels for name, labels in classes.items() if name in involved}
    return {"classes": classes, "links": links, "blank": blank}


@dataclass
class OlderRun(Run):
    LAST_VERSION: ClassVar = 4  # later formats only add files and kinds of model

    has_first_splitting_rules: bool = False  # which differ from today's only outside ASCII

    @classmethod
    def upgraded(cls, path: Path, manifest: dict[str, Any]) -> Self:
        """Open an older run, filling in the manifest's keys that its format lacked."""
        config = manifest["config"]
        rules = config["tokenizer"].get("rules", min(manifest["format_version"], 2))
        upgrade_config(config)
        config["data"].setdefault("task", "classification")
        manifest.setdefault("sources", {})
        manifest.setdefault("checksums", {})
        if manifest["data"].get("validation_rows", []) is None:
            del manifest["data"]["validation_rows"]
        return cls(path, manifest, has_first_splitting_rules=rules == 1)

    @property
    def version(self) -> int:
        return self.manifest["format_version"]

    @cached_property
    def data(self) -> DatasetInfo:
        labels = self.read_document("labels.json") if self.finished else {}
        with self.wrap_file_errors("run.json"):
            return _upgrade_dataset_info(self.manifest["data"], self.config.data.task or "", labels)

    # Its files

    def read_document(self, name: str) -> Any:
        """Read one of its JSON files, upgraded to today's format."""
        document = super().read_document(name)
        with self.wrap_file_errors(name):
            if name == "tokenizer.json":
                self._upgrade_tokenizer(document)
            if name == "labels.json":
                document = {"own_thresholds": {}, "confidence": PRODUCT_CONFIDENCE} | document
            if name == "metrics.json":
                self._upgrade_metrics(document)
        return document

    def _upgrade_tokenizer(self, document: dict[str, Any]) -> None:
        """Fill in the keys that an older tokenizer.json lacks, and convert its column encodings."""
        document["settings"].pop("rules", None)
        document.setdefault("sentence_end", None)
        if document["patterns"] and self.has_first_splitting_rules:
            document["patterns"].setdefault("dotted_i", NO_MATCH)
        if encoder := document.get("encoder"):
            encoder.setdefault("by_word", False)
            encoder.setdefault("gives_sentence_vectors", True)  # so they are read as they are
            encoder.setdefault("standard", None)
            encoder.setdefault("joins_unspaced", False)
            encoder.setdefault("of_pairs", False)
        if columns := document.get("columns"):
            pairs = zip(columns["encodings"], self.data.schema.with_role("input"), strict=True)
            for encoding, column in pairs:
                del encoding["column"]
                cells = [
                    parse_cell(cell, column, self.data.dialect) for cell in encoding["typical"]
                ]
                typical = [c.number if isinstance(c.value, datetime) else c.value for c in cells]
                encoding |= {"key": column.key, "kind": column.kind, "typical": typical}

    def _upgrade_metrics(self, document: dict[str, Any]) -> None:
        """Fill in the keys that an older metrics.json lacks."""
        document.setdefault("pretrained", self.config.pretrained)
        for scores in map(document.get, ("test", "validation", "teacher")):
            if scores and "micro_f1" in scores:
                scores.setdefault("averaged_without_rows", [])
            if scores and self.read_document("labels.json")["task"] == "multi-label":
                scores.setdefault("micro_f1_interval", [scores["micro_f1"]] * 2)  # as for none

    def read(self, name: str, parse: Callable[[Path], T]) -> T:
        """Read one of its files, converting older encoder weights and validation scores."""
        content = super().read(name, parse)
        if name == GRAPH_FILE and self._has_wide_encoder_weights:
            return cast(T, _with_unsigned_weights(cast(bytes, content)))
        if name == VALIDATION_SCORES:  # in which every prediction was taken as independent
            scores = cast(np.ndarray, content)
            return cast(T, np.pad(scores, [(0, 3 - len(scores)), (0, 0)], constant_values=1))
        return content

    @property
    def _has_wide_encoder_weights(self) -> bool:
        """Whether its encoder has signed 8-bit weights, which overflow on some CPUs."""
        if self.version >= 4:
            return False
        entry = (
            self.manifest["sources"].get("encoder")
            or self.read_document("tokenizer.json")["encoder"]
        )
        return entry.get("weight_bits", 8) == 8

    # Its rows

    @property
    def _recorded_its_validation_rows(self) -> bool:
        return "validation_rows" in self.manifest["data"]

    @property
    def _rows_in_its_source(self) -> int:
        return self.data.train + self.data.validation + len(self.manifest["data"]["held_out"])

    @cached_property
    def split_ids(self) -> np.ndarray:
        """Each row's split, from the indices of test and validation rows that it recorded."""
        old = self.manifest["data"]
        labelled = np.full(old["train"] + old["validation"], TRAIN)
        labelled[old.get("validation_rows", [])] = VALIDATION
        if old["test_fingerprint"] or self.data.kept:
            return np.append(labelled, np.full(old["test"], TEST))
        split_ids = np.full(self._rows_in_its_source, TEST)
        split_ids[~np.isin(np.arange(len(split_ids)), old["held_out"])] = labelled
        return split_ids

    def _in_source_order(self, test_rows_last: np.ndarray) -> np.ndarray:
        return test_rows_last[np.argsort(np.argsort(self.split_ids == TEST, kind="stable"))]

    def _split_groups(self) -> np.ndarray:
        if not self.has(FAMILIES):
            return np.full(len(self.split_ids), -1)
        split_groups = self._in_source_order(self.read(FAMILIES, read_array))
        return split_groups + len(split_groups) * (self.split_ids == TEST)

    def _hashes(self, inputs: Inputs) -> np.ndarray:
        """Hash the rows by their cells as they were written, as older formats did."""
        if not inputs.tabular_columns:
            return super()._hashes(inputs)
        rows = zip(*inputs.as_written().columns.values(), strict=True)
        return hash_strings("\0".join(canonical(c).removesuffix(".0") for c in row) for row in rows)

    def _stored_records(self, name: str) -> list[dict[str, Any]]:
        """Read its stored rows, whose inputs went by their column names."""
        keys = {column.name: column.key for column in self.data.schema.with_role("input")}
        records = super()._stored_records(name)
        return [{key: row.get(name) for name, key in keys.items()} | row for row in records]

    def _read_again(self, settings: DataConfig) -> Dataset:
        if self._recorded_its_validation_rows:
            return self._read_with_old_rules(settings)
        return _read_as_format_1(
            self._read_with_old_rules, settings, self._matches_without_appended_rows
        )

    def _read_with_old_rules(self, settings: DataConfig) -> Dataset:
        """Read the data as older releases did: with no "devel" split, and no CRs in cells."""
        dataset = super()._read_again(settings)
        if not self.manifest["data"].get("has_own_validation", True):
            dataset = replace(dataset, validation=None)
        is_same = dataset.fingerprint() == self.data.fingerprint
        if is_same or self.version >= 4 or dataset.train.target.has_offsets:
            return dataset
        rows_by_split: dict[str, Any] = {}
        for name in ("train", "validation", "test"):
            if rows := getattr(dataset, name):
                texts = (re.sub(r"\r\n?", "\n", text) for text in rows.texts)
                rows_by_split[name] = replace(rows, inputs=rows.inputs.with_texts(texts))
        return replace(dataset, **rows_by_split)

    def _without_appended_rows(self, dataset: Dataset) -> Dataset:
        """Drop the training rows that were appended to the file after the run."""
        kept = min(self._rows_in_its_source - len(dataset.validation or ()), len(dataset.train))
        return replace(dataset, train=dataset.train.take(range(kept)))

    def _matches_without_appended_rows(self, dataset: Dataset) -> bool:
        return self._without_appended_rows(dataset).fingerprint() == self.data.fingerprint

    def _provenance_for(self, dataset: Dataset, settings: DataConfig) -> RowProvenance | None:
        """Rebuild the provenance of a run that knew its rows by index, or None if they moved."""
        unknown = np.zeros(len(self.split_ids), bool)
        if self.has(ROW_PARTS):
            hashes = self._in_source_order(self.read(ROW_PARTS, read_array)[:, 0])
            return RowProvenance(
                hashes, hashes, self.split_ids, self._split_groups(), unknown, unknown
            )
        dataset = self._without_appended_rows(dataset)
        is_same = self._matches_without_appended_rows(dataset)
        has_as_many_test_rows = not dataset.test or len(dataset.test) == self.data.test
        if len(dataset.labelled) < self._rows_in_its_source or not has_as_many_test_rows:
            return None
        by_index = RowProvenance(
            unknown, unknown, self.split_ids.copy(), self._split_groups(), unknown, unknown
        )
        splits = split_as_recorded(dataset, settings, self.data, by_index)
        if not self._recorded_its_validation_rows:
            is_validation = _format_1_validation(splits.labelled, settings)
            splits.split_ids[np.flatnonzero(splits.split_ids != TEST)[is_validation]] = VALIDATION
        hashes = splits.rows.hashes
        if not (
            is_same
            or np.isin(hashes[splits.split_ids == TRAIN], self._stored(LABELLED_TEXTS)).all()
        ):
            return None
        return by_index._replace(rows=hashes, parts=splits.split_ids)

    def _stored(self, name: str) -> np.ndarray:
        return self.read(name, read_array) if self.has(name) else text_hashes([])

    # What it has seen

    def labelled_hashes(self) -> np.ndarray:
        """Return the hashes of its training rows, from its data if its format stored none."""
        training = self.config.training
        if self.version > 2 or (self.version == 2 and not training.teacher):
            return self.read(LABELLED_TEXTS, read_array)
        try:
            splits = self.load_splits()
        except RnnError as error:
            raise RnnError(
                f"{self.path} is an older run, and needs its data to tell which rows it was "
                f"trained on. {error}"
            ) from error
        return (splits.labelled if training.refit or training.teacher else splits.train).hashes

    def unlabelled_hashes(self) -> np.ndarray:
        return self._stored(UNLABELLED_TEXTS)

    @cached_property
    def _hashes_if_known(self) -> np.ndarray | None:
        """The hashes of its training rows, or None with a warning if they cannot be found."""
        if self.version > 1:
            return self.read(LABELLED_TEXTS, read_array)
        try:
            return self.labelled_hashes()
        except RnnError as error:
            log.warning(
                "Cannot tell which texts this run was trained on, so all count as new. %s", error
            )
            return None

    def was_trained_on(self, inputs: Inputs) -> np.ndarray:
        """Return whether it was trained on each row, by its own format's hashes."""
        if self._hashes_if_known is None:
            return np.zeros(len(inputs), bool)
        is_trained_on = np.isin(self._hashes(inputs), self._hashes_if_known)
        if self.version == 2:  # it told a text from its copy with an apostrophe or other line ends
            plain = (text.strip().casefold() for text in inputs.texts)
            is_trained_on |= np.isin(hash_strings(plain), self._hashes_if_known)
        return is_trained_on

    def overlap_mask(self, rows: Examples) -> np.ndarray | None:
        if self._hashes_if_known is None:
            return None
        if rows.target.overlap_units([]) is None:
            return self.was_trained_on(rows.inputs)
        return np.isin(rows.unit_hashes, self._hashes_if_known)

    def mistakes(self) -> np.ndarray:
        """Return the hashes of the validation rows that it got wrong, where they can be found."""
        confidence_outcomes = self.validation_outcomes()
        if (
            confidence_outcomes is None or not confidence_outcomes.is_correct.any()
        ):  # as a student of format 2 could record
            return text_hashes([])
        with suppress(RnnError):  # its data may be gone
            hashes = self._stored(VALIDATION_TEXTS)
            hashes = hashes if len(hashes) else self.load_splits().validation.hashes
            if len(hashes) == len(confidence_outcomes.is_correct):
                return hashes[~confidence_outcomes.is_correct]
        return text_hashes([])

    # Going on with it

    def prepare_resume(self, splits: DatasetSplits) -> Run:
        """Rewrite the unfinished run in today's format, dropping checkpoints that no longer fit."""
        checkpoints = list(self.path.glob(CHECKPOINTS))
        if checkpoints and self._had_other_inputs(splits):
            log.info(
                "An earlier rnn encoded this run's texts differently, so its training starts over."
            )
            for path in checkpoints:
                path.unlink()
        for path in self.path.glob(CHECKPOINTS):
            _upgrade_history(path)
        training = self.config.training
        if self.version == 1 and training.epochs == "auto":
            training = training.model_copy(
                update={"epochs": _format_1_epochs(self, splits.labelled)}
            )
        config = self.config.model_copy(update={"training": training})
        run = Run.begin(self.path, config, splits.with_counts(), self.manifest["sources"])
        for name in (ROW_PARTS, FAMILIES):
            (self.path / name).unlink(missing_ok=True)
        return run

    def _had_other_inputs(self, splits: DatasetSplits) -> bool:
        if self.has_first_splitting_rules and not all(map(str.isascii, splits.labelled.texts)):
            return True
        # Tokens of equal frequency were numbered in another order where these are set.
        reads_pieces = self.config.features.encoder or self.config.tokenizer.level == "piece"
        return self.version < 3 and bool(reads_pieces or splits.unlabelled)


def _upgrade_history(checkpoint: Path) -> None:
    """Rewrite a checkpoint whose history has lists in place of dicts."""
    with suppress(Exception):  # a damaged one is named when the training reads it
        arrays = read_arrays(checkpoint)
        lines = [json.loads(line) for line in unpack_strings(arrays["history"])]
        if isinstance(lines[0], list):
            epochs = (dict(zip(EPOCH_KEYS, line, strict=True)) for line in lines)
            write_arrays(checkpoint, arrays | {"history": pack_strings(map(json.dumps, epochs))})


def _upgrade_dataset_info(old: dict[str, Any], task: str, labels: dict[str, Any]) -> DatasetInfo:
    """Build today's `DatasetInfo` from an older manifest's data section and labels.json."""
    kind = TASK_FACTORIES[task].target.kind
    others = old.get("other_columns", {})
    inputs = old.get("side_columns", [])
    texts, label = old["columns"] or (None, None)
    roles = {"text": texts, "label": label} | others
    columns = [
        Column(name, role, {"label": kind, "time": "date"}.get(role, "text"))
        for role, names in roles.items()
        for name in ([names] if isinstance(names, str) else names or ())
    ]
    marks = {"label": old["notation"]} if kind == "number" and old.get("notation") else {}
    orders = {}
    for each in inputs:
        key = input_key(each["name"], [other["name"] for other in inputs])
        columns.append(Column(each["name"], "input", each["kind"], each["unit"], key))
        if each["kind"] == "number":
            marks[key] = "comma" if each["has_decimal_comma"] else "point"
        elif each["kind"] == "date":
            orders[key] = "dmy" if each["day_first"] else "mdy"
    offsets = old.get("notation", "characters") if kind == "spans" else None
    multi_label = labels["task"] == "multi-label" if labels.get("names") else None
    label_set = KnownLabels(labels.get("names", ()), multi_label, labels.get("types", ()))

    same = {field.name: old[field.name] for field in fields(DatasetInfo) if field.name in old}
    is_apart = old["test_fingerprint"] and not old.get("kept")
    new: dict[str, Any] = {
        "schema": Schema(task, tuple(columns), label_set),
        "dialect": Dialect(offsets=offsets, decimal_marks=marks, date_orders=orders),
        "fingerprint": digest([old["fingerprint"], old["test_fingerprint"] or ""]),
        "has_test_file": bool(is_apart or (old["test"] and not old["held_out"])),
        "unit": "passage" if kind == "none" else "row",
    }
    return DatasetInfo(**same | new)


def _read_as_format_1(
    read: Callable[[DataConfig], Dataset],
    settings: DataConfig,
    matches_run: Callable[[Dataset], bool],
) -> Dataset:
    """Read the data as format 1 did: with no dev split, no class names and no label splitting."""
    datasets = []
    errors = []
    for multi_label in (None, False, True):
        plain = settings.model_copy(update={"class_names": False, "multi_label": multi_label})
        try:
            datasets.append(replace(read(plain), validation=None))
        except RnnError as error:
            errors.append(error)
            continue
        if matches_run(datasets[-1]):
            return datasets[-1]
    if not datasets:
        raise errors[0]
    return datasets[0]


def _format_1_validation(rows: Examples, settings: DataConfig) -> np.ndarray:
    """Redraw the validation rows by format 1's rule, since it did not record them."""
    counts = rows.target.counts()
    classes = defaultdict(list)
    for row, names in enumerate(rows.target.labels):
        classes[min(names, key=lambda name: (counts[name], name), default="")].append(row)
    rank = np.random.default_rng(settings.seed + 1).permutation(50)
    held = np.zeros(len(rows), bool)
    owed = 0.0
    for members in classes.values():
        order = np.argsort(rank[np.arange(len(members)) * 50 // len(members)], kind="stable")
        wanted = settings.validation_split * len(members)
        owed += wanted
        count = min(max(round(owed), 0), math.ceil(wanted), len(members) - 1)
        held[np.array(members)[order[:count]]] = True
        owed -= count
    return held


def _format_1_epochs(run: Run, rows: Examples) -> int:
    steps = 1_200 if rows.target.multi_label else min(300 + 18 * len(rows.target.names), 3_000)
    steps_in_an_epoch = math.ceil(run.data.train / run.config.training.batch_size_for(len(rows)))
    return min(max(round(steps / steps_in_an_epoch), 3), 100)


def _with_unsigned_weights(graph: bytes) -> bytes:
    """Shift an encoder's int8 weights to uint8, since signed ones overflow on some x86 CPUs."""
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
