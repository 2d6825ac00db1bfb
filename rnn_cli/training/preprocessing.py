"""Tokenizes a job and specifies its model. This needs neither labels nor TensorFlow."""

from dataclasses import dataclass, replace

import numpy as np

from rnn_cli.config.model_spec import ModelSpec, chrono_steps
from rnn_cli.config.schema import MIN_AUTO_EPOCHS, Config
from rnn_cli.data.examples import Examples
from rnn_cli.embeddings.starting import initial_embeddings
from rnn_cli.errors import RnnError
from rnn_cli.features.base import FeatureContext
from rnn_cli.features.featurizer import Featurizer, tokenize_inputs
from rnn_cli.tasks import task_factory
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.capabilities import HasLinearMembers, HasTargetEncoding
from rnn_cli.text.tokens import TokenizedTexts
from rnn_cli.text.vocabulary import Vocabulary
from rnn_cli.training.job import ExtraRows, Job

MAX_EPOCHS = 100
MAX_EPOCHS_BESIDE_LINEAR = 24
AUTO_LINEAR_POSITIONS = 2_000_000  # past this, the evidence knows what TF-IDF does


@dataclass(frozen=True)
class TokenizedExamples:
    """Some rows with their tokens."""

    rows: Examples
    tokens: TokenizedTexts

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "TokenizedExamples") -> "TokenizedExamples":
        return TokenizedExamples(self.rows + other.rows, self.tokens + other.tokens)

    def where(self, keep: np.ndarray) -> "TokenizedExamples":
        return TokenizedExamples(self.rows.where(keep), self.tokens.take(np.flatnonzero(keep)))

    def empty(self) -> "TokenizedExamples":
        return self.where(np.zeros(len(self), bool))


@dataclass(frozen=True)
class PreprocessedJob:
    config: Config
    task: Task
    featurizer: Featurizer  # that has seen no label yet
    model_spec: ModelSpec
    vectors: np.ndarray | None  # to start the embedding table
    has_linear_members: bool
    train: TokenizedExamples
    validation: TokenizedExamples
    extra_rows: ExtraRows | None
    extra_tokens: TokenizedTexts
    unlabelled_counts: dict[str, int]  # of each token, in supervised extra rows too
    validation_is_independent: bool

    @property
    def has_trees(self) -> bool:
        return bool(self.config.model.linear and self.featurizer.sizes.row_channels)

    @property
    def epochs(self) -> int:
        """The number of epochs. `auto` aims at a number of steps, and at fewer in an ensemble."""
        if self.config.training.epochs != "auto":
            return self.config.training.epochs
        rows = len(self.train) + len(self.extra_tokens)
        epochs = round(self.task.auto_epochs(self.config, rows, self.train.tokens))
        max_epochs = MAX_EPOCHS_BESIDE_LINEAR if self.has_linear_members else MAX_EPOCHS
        return min(max(epochs, MIN_AUTO_EPOCHS), max_epochs)


def preprocess(job: Job) -> PreprocessedJob:
    """Fit the tokenizer and the vocabulary, tokenize the rows, and specify the model."""
    config = job.config
    splits = job.splits
    # Validation texts that the same network will learn later need ids for their words from the
    # start. `build_fit_data` hides those ids for as long as the rows are held out.
    reserves_ids = config.training.refit == "briefly"
    extra_texts = job.extra_rows.texts if job.extra_rows else []
    supervised_texts = [] if job.has_unsupervised_rows else extra_texts
    vocabulary_rows = splits.train + splits.validation if reserves_ids else splits.train
    texts = [
        *vocabulary_rows.texts,
        *(vocabulary_rows.inputs.pairs or ()),
        *splits.unlabelled,
        *supervised_texts,
    ]
    factory = task_factory(config)
    if factory.fits_tokenizer_on_labelled_only:
        texts = vocabulary_rows.texts
    tokenizer = factory.build_tokenizer(config, texts, job.encoder.pieces if job.encoder else None)

    train = TokenizedExamples(splits.train, tokenize_inputs(tokenizer, splits.train.inputs))
    validation = TokenizedExamples(
        splits.validation, tokenize_inputs(tokenizer, splits.validation.inputs)
    )
    supervised_tokens = tokenizer.tokenize_batch(supervised_texts)
    unlabelled = tokenizer.tokenize_batch(splits.unlabelled) + supervised_tokens
    if not (train.tokens if len(train) else unlabelled).token_indices.lengths.any():
        raise RnnError("No training text has a token. Check data.text and the tokenizer settings.")

    vocabulary_tokens = (
        train.tokens + validation.tokens if reserves_ids else train.tokens
    ) + unlabelled
    counts = vocabulary_tokens.counts()
    vocabulary = Vocabulary.fit(tokenizer.settings, counts, even_cut=True)
    featurizer = job.task.featurizer_type(tokenizer, vocabulary)
    task = job.task.with_vocabulary(config, vocabulary, splits.train, counts)
    lengths = featurizer.to_ids(train.tokens + supervised_tokens).lengths
    positions = int(lengths.sum())
    num_labels = task.num_labels if isinstance(task, HasTargetEncoding) else 0
    context = FeatureContext(
        config,
        vocabulary_tokens,
        positions,
        num_labels,
        job.encoder,
        task.head.units,
        splits.dataset_info.schema.with_role("input"),
        splits.train.inputs.tabular_columns,
    )
    featurizer = featurizer.with_features(factory.features, context)
    task.build_spec(config, featurizer.sizes)  # refuses a huge one at once

    vectors = initial_embeddings(
        config.embedding, featurizer, vocabulary_tokens, config.training.seed
    )
    vector_size = None if vectors is None else vectors.shape[1]
    model_spec = task.build_spec(config, featurizer.sizes, vector_size)
    linear = config.model.linear if isinstance(task, HasLinearMembers) else False
    return PreprocessedJob(
        config=config,
        task=task,
        featurizer=featurizer,
        model_spec=replace(
            model_spec, chrono_steps=chrono_steps(config.model, lengths.tolist() or [1])
        ),
        vectors=vectors,
        has_linear_members=positions <= AUTO_LINEAR_POSITIONS if linear == "auto" else linear,
        train=train,
        validation=validation,
        extra_rows=job.extra_rows,
        extra_tokens=supervised_tokens or tokenizer.tokenize_batch(extra_texts),
        unlabelled_counts=unlabelled.counts(),
        validation_is_independent=job.validation_is_independent,
    )
