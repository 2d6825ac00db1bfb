"""A training request: a checked config, with its data and encoder loaded."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from rnn_cli.config.checks import READING_KEYS
from rnn_cli.config.loading import load_config, with_absolute_paths
from rnn_cli.config.schema import NO_COLUMN, Config
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.encoders.choice import automatic_layer, encoder_files
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.errors import RnnError, format_list
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.unlabelled import read_unlabelled
from rnn_cli.runs.run import Run
from rnn_cli.runs.stored_rows import STORED_ROWS, STORED_TEST_ROWS, group_keys
from rnn_cli.system.storage import write_files
from rnn_cli.tasks import settings_without_effect, task_factory
from rnn_cli.training.job import Job
from rnn_cli.training.train import TrainOutput
from rnn_cli.workflows.provenance import save_row_provenance

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainRequest:
    """A plain training. Distilling and class names are subclasses that add extra rows."""

    name: str  # for the run folder
    config: Config
    splits: DatasetSplits
    encoder: PretrainedEncoder | None

    inherited_keys: ClassVar[tuple[str, ...]] = ()  # prefixes of settings that no user chose

    @classmethod
    def resolve(
        cls,
        name: str,
        config: Config,
        splits: DatasetSplits,
        encoder: PretrainedEncoder | None = None,
    ) -> Self:
        """Check the config, read any unlabelled texts, and load the encoder unless one is given."""
        task_factory(config).check(config)
        config = with_absolute_paths(config)
        splits = splits.fill_split_groups()
        config = _adapt_config_to_data(config, splits, cls.inherited_keys)
        if config.data.unlabelled:
            splits = splits.with_unlabelled(
                read_unlabelled(config.data, splits.dataset_info.schema)
            )
        if not encoder:
            config, encoder = open_config_encoder(config, splits)
        return cls(name, config, splits, encoder)

    @classmethod
    def from_unfinished_run(cls, run: Run) -> Self:
        """Rebuild an unfinished run's request, and fail if its data has changed."""
        splits = run.load_splits(must_be_same=True)
        if run.config.data.unlabelled:
            splits = splits.with_unlabelled(read_unlabelled(run.config.data, run.data.schema))
            if splits.dataset_info.unlabelled_fingerprint != run.data.unlabelled_fingerprint:
                changed = format_list(run.config.data.unlabelled)
                raise RnnError(f"{changed} has changed since this run began.")
        if entry := run.manifest["sources"].get("encoder"):
            encoder: PretrainedEncoder | None = PretrainedEncoder.load(entry, run.read)
        else:
            _, encoder = open_config_encoder(run.config, splits)
        return cls(run.path.name, run.config, splits.fill_split_groups(), encoder)

    def begin(self, folder: Path, sources: Mapping[str, Any] | None = None) -> Run:
        """Write all that `--resume` needs to the run folder."""
        if self.encoder:
            write_files(folder, self.encoder.files())
        return Run.begin(folder, self.config, self.splits, {**self.sources(), **(sources or {})})

    def sources(self) -> dict[str, Any]:
        """Return what identifies the other models that the run depends on."""
        return {"encoder": self.encoder.entry()} if self.encoder else {}

    def build_job(self) -> Job:
        task = task_factory(self.config).build_task(self.splits.with_descriptions)
        return Job(self.config, task, self.splits, self.encoder)

    def save_provenance(self, folder: Path, job: Job, trained: TrainOutput) -> None:
        """Record which rows the model was trained on, and how it did on the held-out ones."""
        save_row_provenance(folder, trained, self.splits)

    def extra_metrics(self, predictor: SavedPredictor) -> dict[str, Any]:
        """Return what this kind of training adds to metrics.json."""
        return {}


def reusable_encoder(model: SavedPredictor, config: Config) -> PretrainedEncoder | None:
    """Return a run's stored encoder if the config asks for the same one, or else None."""
    vectors = model.featurizer.get_feature(EncoderVectors)
    is_same = config.features.same_encoder(model.run.config.features)
    return vectors.encoder if vectors and is_same else None


def open_config_encoder(
    config: Config, splits: DatasetSplits
) -> tuple[Config, PretrainedEncoder | None]:
    """Load the config's encoder, and return it with a config that pins the exact model."""
    if not config.features.encoder:
        return config, None
    texts = [*splits.labelled.texts, *(splits.labelled.inputs.pairs or ()), *splits.unlabelled]
    from rnn_cli.encoders.opening import open_encoder

    choices = task_factory(config).encoders(splits.with_descriptions)
    files = encoder_files(config.features.encoder, texts, choices, splits.descriptions.texts)
    layers = config.features.encoder_layers
    if layers == "auto":
        layers = (automatic_layer(files, splits.with_descriptions),)
    pinned = {"features.encoder": files.pinned, "features.encoder_layers": layers}
    return load_config(config, pinned), open_encoder(files, layers)


def _adapt_config_to_data(
    config: Config, splits: DatasetSplits, inherited_keys: tuple[str, ...]
) -> Config:
    """Warn of ignored settings, and point the config at the run's stored rows if it has them."""
    if splits.dataset_info.kept and len(splits.labelled):
        config = load_config(config, {"data.source": STORED_ROWS, "data.extra": []})
    for ignored in settings_without_effect(config):
        if not ignored.key.startswith(inherited_keys):
            log.warning("%s", ignored)
        if ignored.key == "data.unlabelled":
            config = load_config(config, {ignored.key: []})
    if splits.dataset_info.kept:
        reset = {key: Config().flat()[key] for key in ("data.validation", *READING_KEYS)}
        reset["data.label_separator"] = config.data.label_separator
        schema = splits.dataset_info.schema
        if groups := group_keys(len(schema.names("group"))):  # as the kept rows call them
            reset["data.group"] = groups if groups[1:] else groups[0]
        elif config.data.group and not config.data.group_columns:
            reset["data.group"] = NO_COLUMN
        reset["data.columns"] = list(splits.labelled.inputs.tabular_columns)
        if schema.names("time"):
            reset["data.time"] = "time"
        config = load_config(
            config, reset | {"data.test": STORED_TEST_ROWS if splits.test else None}
        )
    return config
