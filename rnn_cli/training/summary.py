"""What to know of the data before training, and the warnings that save a wasted run."""

import numpy as np

from rnn_cli.errors import counted
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.reporting.summary import DataSummary, data_lines, row_warnings
from rnn_cli.text.ragged import CUT_PARTS
from rnn_cli.text.tokens import Tokens
from rnn_cli.text.vocabulary import OOV_ID
from rnn_cli.training.job import Job
from rnn_cli.training.preparation import Prepared
from rnn_cli.training.stage import Stage

MANY_CUT = 0.3
MANY_UNKNOWN = 0.3


def summarise(job: Job, prepared: Prepared, stage: Stage) -> DataSummary:
    corpus = job.corpus
    featurizer = stage.validation.featurizer
    tokens = prepared.train.tokens if len(prepared.train) else stage.learnt.inputs.whole
    lengths = tokens.entries.lengths
    cut_share = float(np.mean(featurizer.lengths_read(tokens) < lengths))
    unknown_share = _unknown_share(prepared.validation.tokens or tokens, featurizer)
    warnings = row_warnings(corpus, job.task)
    warnings += job.task.token_warnings(prepared.train.rows, prepared.train.tokens)
    if empty := np.count_nonzero(lengths == 0):
        warnings.append(f"Empty, or without a token: {counted(int(empty), 'training text')}.")
    if is_warned := cut_share > MANY_CUT:
        warnings.append(
            f"{cut_share:.0%} of the texts are longer than {featurizer.max_length:,} tokens, so "
            f"their {CUT_PARTS[featurizer.settings.truncating]} is cut. To read more, raise "
            "tokenizer.max_length."
        )
    reads_unknown_words = any(feature.reads_unknown_words for feature in featurizer.features)
    if unknown_share > MANY_UNKNOWN and not reads_unknown_words:
        warnings.append(
            f"{unknown_share:.0%} of the tokens are unknown. Raise tokenizer.num_words, or "
            "read parts of words with tokenizer.level=char or, given labels, features.subwords."
        )
    return DataSummary(
        record=corpus.record,
        lines=data_lines(corpus, job.task.display),
        lengths=lengths,
        lengths_in_words=job.task.display.describe_lengths(lengths, 0 if is_warned else cut_share),
        cut_share=cut_share,
        vocabulary=featurizer.vocabulary.size,
        unknown_share=unknown_share,
        warnings=warnings,
    )


def _unknown_share(tokens: Tokens, featurizer: Featurizer) -> float:
    vocabulary = featurizer.vocabulary
    is_unknown = vocabulary.look_up(tokens.lexicon) == (OOV_ID if vocabulary.has_oov else 0)
    return np.count_nonzero(is_unknown[tokens.entries.values]) / max(len(tokens.entries.values), 1)
