"""A tagger's baseline: CRFsuite on the usual features."""

import tempfile
from collections.abc import Sequence
from contextlib import chdir, nullcontext
from pathlib import Path

import numpy as np
import pycrfsuite

from rnn_cli.features.letter_case import case_pattern
from rnn_cli.tasks.base import BaselineData
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.tagging import tags as bio
from rnn_cli.tasks.tagging.decoding import SpanDecoder
from rnn_cli.tasks.tagging.scores import span_scores
from rnn_cli.text.ragged import Ragged

SETTINGS = {"c1": 0.1, "c2": 0.1, "max_iterations": 60}
REACH = 2  # tokens to either side


def crfsuite_scores(decoder: SpanDecoder, data: BaselineData) -> Metrics:
    """Train CRFsuite on the run's training rows, and score its spans on the test rows."""
    rows = data.train_rows
    tokens = data.featurizer.tokenizer.tokenize_batch(rows.texts)
    true_tags, _ = bio.spans_to_tags(rows.target.spans, tokens.offsets, decoder.types)
    tags = Ragged(true_tags, tokens.token_indices.lengths)
    trainer = pycrfsuite.Trainer(params=SETTINGS, verbose=False)
    for words, text_tags in zip(tokens.cased.tolist(), tags.tolist(), strict=True):
        trainer.append(window_features(words), list(map(str, text_tags)))
    tokens = data.featurizer.tokenizer.tokenize_batch(data.test.texts)
    tagger = pycrfsuite.Tagger()
    with tempfile.TemporaryDirectory() as folder:
        # On Windows, CRFsuite cannot open a path that is not ASCII, as a user's name may make it.
        with nullcontext() if folder.isascii() else chdir(folder):
            trainer.train(str(Path(folder if folder.isascii() else "", "model")))
        model = Path(folder, "model").read_bytes()
    with tagger.open_inmemory(model):
        texts = tokens.cased.tolist()
        predicted = [int(tag) for words in texts for tag in tagger.tag(window_features(words))]
    spans = decoder.to_spans(
        _repair_bio(np.array(predicted, int), tokens.token_indices), tokens.offsets
    )
    return span_scores(data.test, spans)


def window_features(words: Sequence[str]) -> list[list[str]]:
    """Return CRFsuite's features for each word: its neighbours, shapes, bigrams and affixes."""
    lower = ["<start>"] * REACH + [word.lower() for word in words] + ["<end>"] * REACH
    shapes = [""] * REACH + [case_pattern(word) for word in words] + [""] * REACH
    rows = []
    for index in range(REACH, REACH + len(words)):
        row = ["bias"]
        for step in range(-REACH, REACH + 1):
            row += [f"word{step}={lower[index + step]}", f"shape{step}={shapes[index + step]}"]
        row += [
            f"pair{step}={lower[index + step]} {lower[index + step + 1]}"
            for step in range(-REACH, REACH)
        ]
        row += [f"start={lower[index][:size]}" for size in (1, 2, 3)]
        row += [f"end={lower[index][-size:]}" for size in (1, 2, 3)]
        rows.append(row)
    return rows


def _repair_bio(tags: np.ndarray, texts: Ragged) -> np.ndarray:
    """Turn each I tag that continues no span into a B tag."""
    tags = bio.open_spans_at_starts(tags, texts.lengths)
    is_inside = (tags > 0) & (tags % 2 == 0)
    return tags - (is_inside & (tags != bio.inside_tags(np.roll(tags, 1))))
