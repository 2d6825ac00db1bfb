"""What to know of the data before training, and the warnings that save a wasted run."""

import numpy as np

from rnn_cli.errors import pluralize
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.reporting.summary import DataSummary, data_lines, row_warnings
from rnn_cli.text.ragged import CUT_PARTS
from rnn_cli.text.tokens import TokenizedTexts
from rnn_cli.text.vocabulary import OOV_ID
from rnn_cli.training.fit_data import FitData
from rnn_cli.training.job import Job
from rnn_cli.training.preprocessing import PreprocessedJob

MANY_CUT = 0.3
MANY_UNKNOWN = 0.3


def summarize_data(job: Job, preprocessed: PreprocessedJob, fit_data: FitData) -> DataSummary:
    """Compute the text lengths, the unknown-token rate and the warnings to show before training."""
    splits = job.splits
    featurizer = fit_data.validation.featurizer
    tokens = (
        preprocessed.train.tokens
        if len(preprocessed.train)
        else fit_data.encoded_train.inputs.full_tokens
    )
    lengths = tokens.token_indices.lengths
    truncated_fraction = float(np.mean(featurizer.truncated_lengths(tokens) < lengths))
    oov_fraction = _oov_fraction(preprocessed.validation.tokens or tokens, featurizer)
    warnings = row_warnings(splits, job.task)
    warnings += job.task.token_warnings(preprocessed.train.rows, preprocessed.train.tokens)
    if empty := np.count_nonzero(lengths == 0):
        warnings.append(f"Empty, or without a token: {pluralize(int(empty), 'training text')}.")
    if is_warned := truncated_fraction > MANY_CUT:
        warnings.append(
            f"{truncated_fraction:.0%} of the texts are longer than {featurizer.max_length:,} "
            f"tokens, so their {CUT_PARTS[featurizer.settings.truncating]} is cut. To read more, "
            "raise tokenizer.max_length."
        )
    reads_unknown_words = any(feature.reads_unknown_words for feature in featurizer.features)
    if oov_fraction > MANY_UNKNOWN and not reads_unknown_words:
        warnings.append(
            f"{oov_fraction:.0%} of the tokens are unknown. Raise tokenizer.num_words, or "
            "read parts of words with tokenizer.level=char or, given labels, features.subwords."
        )
    return DataSummary(
        dataset_info=splits.dataset_info,
        lines=data_lines(splits, job.task.formatter),
        lengths=lengths,
        lengths_description=job.task.formatter.describe_lengths(
            lengths, 0 if is_warned else truncated_fraction
        ),
        truncated_fraction=truncated_fraction,
        vocabulary=featurizer.vocabulary.size,
        oov_fraction=oov_fraction,
        warnings=warnings,
    )


def _oov_fraction(tokens: TokenizedTexts, featurizer: Featurizer) -> float:
    vocabulary = featurizer.vocabulary
    is_unknown = vocabulary.lookup(tokens.unique_tokens) == (OOV_ID if vocabulary.has_oov else 0)
    return np.count_nonzero(is_unknown[tokens.token_indices.values]) / max(
        len(tokens.token_indices.values), 1
    )
