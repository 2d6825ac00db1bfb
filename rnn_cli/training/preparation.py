"""The first half of the way from rows to arrays: all that needs no labels, and no TensorFlow."""

from dataclasses import dataclass, replace

import numpy as np

from rnn_cli.config.plan import Plan, chrono_steps
from rnn_cli.config.schema import MIN_AUTO_EPOCHS, Config
from rnn_cli.data.examples import Examples
from rnn_cli.embeddings.starting import starting_vectors
from rnn_cli.errors import RnnError, RowError
from rnn_cli.features.base import FeatureSetup
from rnn_cli.features.featurizer import Featurizer, split_rows
from rnn_cli.tasks import setup_for
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.capabilities import HasEvidence, HasLinearPaths
from rnn_cli.text.tokens import Tokens
from rnn_cli.text.vocabulary import Vocabulary
from rnn_cli.training.job import ExtraRows, Job

MOST_EPOCHS = 100
MOST_EPOCHS_BESIDE_LINEAR = 24
AUTO_LINEAR_POSITIONS = 2_000_000  # past this, the evidence knows what TF-IDF does


@dataclass(frozen=True)
class Part:
    """Some rows with their tokens."""

    rows: Examples
    tokens: Tokens

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Part") -> "Part":
        return Part(self.rows + other.rows, self.tokens + other.tokens)

    def where(self, keep: np.ndarray) -> "Part":
        return Part(self.rows.where(keep), self.tokens.take(np.flatnonzero(keep)))

    def without_rows(self) -> "Part":
        return self.where(np.zeros(len(self), bool))


@dataclass(frozen=True)
class Prepared:
    config: Config
    task: Task
    featurizer: Featurizer  # that has seen no label yet
    plan: Plan
    vectors: np.ndarray | None  # to start the embedding table
    has_linear_paths: bool
    train: Part
    validation: Part
    extra_rows: ExtraRows | None
    extra_tokens: Tokens
    unlabelled_counts: dict[str, int]  # of each token, in supervised extra rows too
    validation_is_independent: bool

    @property
    def has_trees(self) -> bool:
        return bool(self.config.model.linear and self.featurizer.sizes.row_channels)

    @property
    def epochs(self) -> int:
        """`auto` aims at a number of steps. On a tiny file, a linear path makes most idle."""
        if self.config.training.epochs != "auto":
            return self.config.training.epochs
        rows = len(self.train) + len(self.extra_tokens)
        epochs = round(self.task.automatic_epochs(self.config, rows, self.train.tokens))
        most = MOST_EPOCHS_BESIDE_LINEAR if self.has_linear_paths else MOST_EPOCHS
        return min(max(epochs, MIN_AUTO_EPOCHS), most)


def prepare(job: Job) -> Prepared:
    config = job.config
    corpus = job.corpus
    # Validation texts that the same network will learn later need ids for their words from the
    # start. `learn_labels` hides those ids for as long as the rows are held out.
    reserves_ids = config.training.refit == "briefly"
    extra_texts = job.extra_rows.texts if job.extra_rows else []
    supervised_texts = [] if job.has_unsupervised_rows else extra_texts
    readable = corpus.train + corpus.validation if reserves_ids else corpus.train
    texts = [*readable.texts, *(readable.inputs.pairs or ()), *corpus.unlabelled, *supervised_texts]
    task_setup = setup_for(config)
    if task_setup.splits_by_labelled_texts:
        texts = readable.texts
    split = task_setup.splitter(config, texts, job.encoder.pieces if job.encoder else None)

    train = Part(corpus.train, split_rows(split, corpus.train.inputs))
    validation = Part(corpus.validation, split_rows(split, corpus.validation.inputs))
    supervised_tokens = split.all(supervised_texts)
    unlabelled = split.all(corpus.unlabelled) + supervised_tokens
    if not (train.tokens if len(train) else unlabelled).entries.lengths.any():
        raise RnnError("No training text has a token. Check data.text and the tokenizer settings.")

    known = (train.tokens + validation.tokens if reserves_ids else train.tokens) + unlabelled
    counts = known.counts()
    vocabulary = Vocabulary.fit(split.settings, counts, even_cut=True)
    featurizer = job.task.featurizer_type(split, vocabulary)
    try:
        job.task.check_inputs(featurizer, corpus.rows.inputs)  # now, and not after the training
    except RowError as error:
        raise corpus.rows.blaming(error) from None
    task = job.task.with_vocabulary(config, vocabulary, corpus.train, counts)
    lengths = featurizer.ids_only(train.tokens + supervised_tokens).lengths
    positions = int(lengths.sum())
    tally_width = task.tally_width if isinstance(task, HasEvidence) else 0
    setup = FeatureSetup(
        config,
        known,
        positions,
        tally_width,
        job.encoder,
        task.head.units,
        corpus.record.schema.with_role("input"),
        corpus.train.inputs.side_columns,
    )
    featurizer = featurizer.with_features(task_setup.features, setup)
    task.plan(config, featurizer.sizes)  # refuses a huge one at once

    vectors = starting_vectors(config.embedding, featurizer, known, config.training.seed)
    vector_size = None if vectors is None else vectors.shape[1]
    plan = task.plan(config, featurizer.sizes, vector_size)
    linear = config.model.linear if isinstance(task, HasLinearPaths) else False
    return Prepared(
        config=config,
        task=task,
        featurizer=featurizer,
        plan=replace(plan, chrono_steps=chrono_steps(config.model, lengths.tolist() or [1])),
        vectors=vectors,
        has_linear_paths=positions <= AUTO_LINEAR_POSITIONS if linear == "auto" else linear,
        train=train,
        validation=validation,
        extra_rows=job.extra_rows,
        extra_tokens=supervised_tokens or split.all(extra_texts),
        unlabelled_counts=unlabelled.counts(),
        validation_is_independent=job.validation_is_independent,
    )
