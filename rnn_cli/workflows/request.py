"""A training that has been asked for, with all that it rests on checked and opened."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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
from rnn_cli.workflows.class_names import with_class_names
from rnn_cli.workflows.teacher import Teacher

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    name: str  # for the run folder
    config: Config
    corpus: Corpus
    encoder: PretrainedEncoder | None
    teacher: Teacher | None

    @classmethod
    def settled(
        cls, name: str, config: Config, corpus: Corpus, encoder: PretrainedEncoder | None = None
    ) -> "Request":
        """With all that a resumed run must find the same. An `encoder` spares opening one."""
        setup_for(config).check(config)
        config = with_absolute_paths(config)
        if config.training.teacher and len(corpus.labelled.inputs.columns) > 1:
            raise RnnError("Distilling is for single texts, and these rows have pairs or columns.")
        if teacher := Teacher.named_in(config):
            corpus = teacher.with_a_fair_test(corpus)
        corpus = corpus.with_every_family()
        config = _as_it_applies_to(config, corpus)
        if config.data.unlabelled:
            corpus = corpus.with_unlabelled(read_unlabelled(config.data, corpus.record.schema))
        if not encoder:
            config, encoder = _open_encoder(config, corpus)
        return cls(name, config, corpus, encoder, teacher)

    @classmethod
    def of_unfinished(cls, run: Run) -> tuple[Run, "Request"]:
        """What `begin` wrote, or an error if anything that it rests on has changed."""
        sources = run.manifest["sources"]
        corpus = run.corpus(must_be_same=True)
        if run.config.data.unlabelled:
            corpus = corpus.with_unlabelled(read_unlabelled(run.config.data, run.data.schema))
            if corpus.record.unlabelled_fingerprint != run.data.unlabelled_fingerprint:
                changed = listing(run.config.data.unlabelled)
                raise RnnError(f"{changed} has changed since this run began.")
        if teacher := Teacher.named_in(run.config):
            teacher.check_unchanged(sources.get("teacher"))
        if entry := sources.get("encoder"):
            encoder: PretrainedEncoder | None = PretrainedEncoder.load(entry, run.read)
        else:
            _, encoder = _open_encoder(run.config, corpus)
        corpus = corpus.with_every_family()
        run = run.ready_to_resume(corpus)
        return run, cls(run.path.name, run.config, corpus, encoder, teacher)

    def with_config(self, config: Config) -> "Request":
        """On the same rows."""
        setup_for(config).check(config)
        encoder = self.encoder
        if not config.features.same_encoder(self.config.features):
            config, encoder = _open_encoder(config, self.corpus)
        return replace(self, config=config, encoder=encoder)

    def begin(self, folder: Path) -> Run:
        """Writes all that `--resume` needs."""
        sources: dict[str, Any] = {}
        if self.encoder:
            write_files(folder, self.encoder.files())
            sources["encoder"] = self.encoder.entry()
        if self.teacher:
            sources["teacher"] = self.teacher.fingerprint
        return Run.begin(folder, self.config, self.corpus, sources)

    def job(self) -> Job:
        task = setup_for(self.config).task_for(self.corpus.with_descriptions)
        job = Job(self.config, task, self.corpus, self.encoder)
        return self.teacher.teach(job) if self.teacher else with_class_names(job)


def own_encoder(model: SavedPredictor, config: Config) -> PretrainedEncoder | None:
    """A run's own copy, if the config asks for the same. Its folder may have changed or gone."""
    vectors = model.featurizer.find(EncoderVectors)
    is_same = config.features.same_encoder(model.run.config.features)
    return vectors.encoder if vectors and is_same else None


def _open_encoder(config: Config, corpus: Corpus) -> tuple[Config, PretrainedEncoder | None]:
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


def _as_it_applies_to(config: Config, corpus: Corpus) -> Config:
    """Warns of settings that have no effect. If the run will hold the rows, it names that copy."""
    if corpus.record.kept and len(corpus.labelled):
        config = load_config(config, {"data.source": KEPT_ROWS, "data.extra": []})
    for idle in settings_without_effect(config):
        was_inherited = config.training.teacher and idle.key.startswith("data.")
        if not was_inherited:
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
