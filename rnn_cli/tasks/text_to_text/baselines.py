"""What a text-to-text model must beat: copying, looking up, and each word's commonest edit."""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.text_to_text.edits.alignment import KEEP, Edit, align, is_mostly_copied, tokenize
from rnn_cli.tasks.text_to_text.scores import text_scores
from rnn_cli.tasks.text_to_text.target import targets_by_source

FOLDS = 4
SHOWN = ("accuracy", "token_error_rate", "chrf", "bleu")
Baseline = Callable[[Examples, list[str]], list[str]]  # from training rows and sources to outputs


def look_up(train: Examples, sources: list[str]) -> list[str]:
    targets = targets_by_source(train)
    return [Counter(targets.get(text, [text])).most_common(1)[0][0] for text in sources]


def commonest_edits(train: Examples, sources: list[str]) -> list[str]:
    counts: dict[str, Counter[Edit]] = defaultdict(Counter)
    for text, edits in zip(train.texts, align(train.texts, train.target.labels), strict=True):
        for token, edit in zip(tokenize(text), edits, strict=True):
            counts[token.lstrip()][edit] += 1
    table = {word: edits.most_common(1)[0][0] for word, edits in counts.items()}
    return [
        "".join(table.get(token.lstrip(), KEEP).apply(token) for token in tokenize(text)).strip()
        for text in sources
    ]


def score_baselines(train: Examples, scored: Examples, out_of_fold: bool) -> dict[str, Metrics]:
    """Score the best baseline and, for mostly copied text, leaving the text as it is.

    With `out_of_fold`, `scored` may hold training rows, and each is predicted without its fold.
    """
    baselines: dict[str, Baseline] = {"Look up, else copy": look_up}
    is_copied = is_mostly_copied(train.texts, train.target.labels)
    if is_copied:
        baselines["Each word's commonest edit"] = commonest_edits

    def score(name: str, outputs: list[str]) -> Metrics:
        metrics = text_scores(scored, outputs)
        return {"model": name, "train": len(train)} | {key: metrics[key] for key in SHOWN}

    scores = [
        score(name, _out_of_fold(each, train, scored) if out_of_fold else each(train, scored.texts))
        for name, each in baselines.items()
    ]
    best = max(scores, key=lambda each: (each["accuracy"], -each["token_error_rate"]))
    copied = {"copy_baseline": score("Left as it is", scored.texts)} if is_copied else {}
    return {"baseline": best, **copied}


def _out_of_fold(baseline: Baseline, train: Examples, scored: Examples) -> list[str]:
    folds = (train + scored).split_groups % FOLDS
    outputs = np.empty(len(scored), object)
    for fold in range(FOLDS):
        is_inside = folds[len(train) :] == fold
        others = train.where(folds[: len(train)] != fold)
        outputs[is_inside] = baseline(others, scored.where(is_inside).texts)
    return outputs.tolist()
