"""A training that has been asked for, with all that it rests on checked and opened."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from rnn_cli.config.checks import READING_KEYS
from rnn_cli.config.loading import load_config, with_absolute_paths
from rnn_cli.config.schema import NO_COLUMN, Config
from rnn_cli.data.corpus import Corpus
from rnn_cli.encoders.choice import automatic_layer, encoder_files
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.errors import RnnError, listing
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.unlabelled import read_unlabelled
from rnn_cli.runs.kept_rows import KEPT_ROWS, KEPT_TEST_ROWS, group_keys
from rnn_cli.runs.run import Run
from rnn_cli.system.storage import write_files
from rnn_cli.tasks import settings_without_effect, setup_for
from rnn_cli.training.job import Job
from rnn_cli.training.train import Trained
from rnn_cli.workflows.provenance import save_row_provenance

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """A plain training. Distilling and class names are subclasses that add extra rows."""

    name: str  # for the run folder
    config: Config
    corpus: Corpus
    encoder: PretrainedEncoder | None

    inherited_keys: ClassVar[tuple[str, ...]] = ()  # prefixes of settings that no user chose

    @classmethod
    def settled(
        cls, name: str, config: Config, corpus: Corpus, encoder: PretrainedEncoder | None = None
    ) -> Self:
        """Check the config, read any unlabelled texts, and load the encoder unless one is given."""
        setup_for(config).check(config)
        config = with_absolute_paths(config)
        corpus = corpus.with_every_family()
        config = _as_it_applies_to(config, corpus, cls.inherited_keys)
        if config.data.unlabelled:
            corpus = corpus.with_unlabelled(read_unlabelled(config.data, corpus.record.schema))
        if not encoder:
            config, encoder = open_config_encoder(config, corpus)
        return cls(name, config, corpus, encoder)

    @classmethod
    def of_unfinished(cls, run: Run) -> Self:
        """Rebuild an unfinished run's request, and fail if its data has changed."""
        corpus = run.corpus(must_be_same=True)
        if run.config.data.unlabelled:
            corpus = corpus.with_unlabelled(read_unlabelled(run.config.data, run.data.schema))
            if corpus.record.unlabelled_fingerprint != run.data.unlabelled_fingerprint:
                changed = listing(run.config.data.unlabelled)
                raise RnnError(f"{changed} has changed since this run began.")
        if entry := run.manifest["sources"].get("encoder"):
            encoder: PretrainedEncoder | None = PretrainedEncoder.load(entry, run.read)
        else:
            _, encoder = open_config_encoder(run.config, corpus)
        return cls(run.path.name, run.config, corpus.with_every_family(), encoder)

    def begin(self, folder: Path) -> Run:
        """Write all that `--resume` needs to the run folder."""
        if self.encoder:
            write_files(folder, self.encoder.files())
        return Run.begin(folder, self.config, self.corpus, self.sources())

    def sources(self) -> dict[str, Any]:
        """Return what identifies the other models that the run depends on."""
        return {"encoder": self.encoder.entry()} if self.encoder else {}

    def job(self) -> Job:
        task = setup_for(self.config).task_for(self.corpus.with_descriptions)
        return Job(self.config, task, self.corpus, self.encoder)

    def save_provenance(self, folder: Path, job: Job, trained: Trained) -> None:
        """Record which rows the model was trained on, and how it did on the held-out ones."""
        save_row_provenance(folder, trained, self.corpus)

    def extra_metrics(self, predictor: SavedPredictor) -> dict[str, Any]:
        """Return what this kind of training adds to metrics.json."""
        return {}


def own_encoder(model: SavedPredictor, config: Config) -> PretrainedEncoder | None:
    """A run's own copy, if the config asks for the same. Its folder may have changed or gone."""
    vectors = model.featurizer.find(EncoderVectors)
    is_same = config.features.same_encoder(model.run.config.features)
    return vectors.encoder if vectors and is_same else None


def open_config_encoder(config: Config, corpus: Corpus) -> tuple[Config, PretrainedEncoder | None]:
    """Also returns the config, naming the very model that was found."""
    if not config.features.encoder:
        return config, None
    texts = [*corpus.labelled.texts, *(corpus.labelled.inputs.pairs or ()), *corpus.unlabelled]
    from rnn_cli.encoders.opening import open_encoder

    choices = setup_for(config).encoders(corpus.with_descriptions)
    files = encoder_files(config.features.encoder, texts, choices, corpus.descriptions.texts)
    layers = config.features.encoder_layers
    if layers == "auto":
        layers = (automatic_layer(files, corpus.with_descriptions),)
    found = {"features.encoder": files.pinned, "features.encoder_layers": layers}
    return load_config(config, found), open_encoder(files, layers)


def _as_it_applies_to(config: Config, corpus: Corpus, inherited_keys: tuple[str, ...]) -> Config:
    """Warns of settings that have no effect. If the run will hold the rows, it names that copy."""
    if corpus.record.kept and len(corpus.labelled):
        config = load_config(config, {"data.source": KEPT_ROWS, "data.extra": []})
    for idle in settings_without_effect(config):
        if not idle.key.startswith(inherited_keys):
            log.warning("%s", idle)
        if idle.key == "data.unlabelled":
            config = load_config(config, {idle.key: []})
    if corpus.record.kept:
        unread = {key: Config().flat()[key] for key in ("data.validation", *READING_KEYS)}
        unread["data.label_separator"] = config.data.label_separator
        schema = corpus.record.schema
        if groups := group_keys(len(schema.names("group"))):  # as the kept rows call them
            unread["data.group"] = groups if groups[1:] else groups[0]
        elif config.data.group and not config.data.group_columns:
            unread["data.group"] = NO_COLUMN
        unread["data.columns"] = list(corpus.labelled.inputs.side_columns)
        if schema.names("time"):
            unread["data.time"] = "time"
        config = load_config(
            config, unread | {"data.test": KEPT_TEST_ROWS if corpus.test else None}
        )
    return config
