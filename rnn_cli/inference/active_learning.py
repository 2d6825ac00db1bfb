"""Which unlabelled texts to label next: close calls, unlike each other, and new to the model."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import Any, NamedTuple, TypeVar

from rnn_cli.data.identity import row_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.labels import FEW_ROWS_PER_CLASS
from rnn_cli.errors import RnnError, pluralize
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.tasks.capabilities import Priorities, SuggestsLabels, require

log = logging.getLogger(__name__)

Source = TypeVar("Source")
RowInputs = dict[str, Any]
MAX_PICKED = 10_000
CANDIDATES_PER_PLACE = 10
CHUNK_ROWS = 2_000
NEAR_DUPLICATE = 0.7  # the fraction of two texts' character trigrams that both have
CROWDING = 0.05  # off a text's priority, for each chosen one of the same group


class _Candidate(NamedTuple):
    priority: float
    group: Any  # such as the two likeliest classes
    source: Any
    inputs: RowInputs


def pick(
    predictor: SavedPredictor, rows: Iterable[tuple[Source, RowInputs]], count: int
) -> list[tuple[Source, RowInputs]]:
    """Choose the `count` rows most worth labelling, keeping ten candidates for each in memory."""
    require(predictor.task, SuggestsLabels, "--pick")
    if not 0 < count <= MAX_PICKED:
        raise RnnError(f"Cannot pick {count:,} rows; the limit is 1 to {MAX_PICKED:,}.")
    best: dict[int, _Candidate] = {}
    for more in _candidates(predictor, iter(rows)):
        ranked = sorted((more | best).items(), key=lambda item: -item[1].priority)
        best = dict(ranked[: CANDIDATES_PER_PLACE * count])
    chosen = list(islice(_diversify(list(best.values())), count))
    if len(chosen) < count:
        log.warning(
            "Picked only %s. The rest are empty, near-duplicates or already trained on.",
            pluralize(len(chosen), "row"),
        )
    return [(each.source, each.inputs) for each in chosen]


def _candidates(
    predictor: SavedPredictor, rows: Iterator[tuple[Any, RowInputs]]
) -> Iterator[dict[int, _Candidate]]:
    """Yield, chunk by chunk, the new and non-empty rows with their priority, by hash."""
    while chunk := list(islice(rows, min(CHUNK_ROWS, predictor.texts_per_chunk))):
        is_known = predictor.run.was_trained_on(
            Inputs.from_rows([row_inputs for _, row_inputs in chunk])
        )
        chunk = list(compress(chunk, ~is_known))
        # Reversed, so that of equal texts the first stays.
        fresh = [
            (source, row_inputs) for source, row_inputs in reversed(chunk) if _as_text(row_inputs)
        ]
        if not fresh:
            continue
        inputs = Inputs.from_rows([row_inputs for _, row_inputs in fresh])
        priority, groups = _priorities(predictor, inputs)
        yield {
            key: _Candidate(priority[row], groups[row], *fresh[row])
            for row, key in enumerate(row_hashes(inputs).tolist())
        }


def _priorities(predictor: SavedPredictor, inputs: Inputs) -> Priorities:
    """Return each text's priority for labelling.

    A run from class names takes its first labels as typical of their classes. Close calls are not,
    so it picks at random among the texts of each predicted class.
    """
    task: SuggestsLabels = require(predictor.task, SuggestsLabels, "--pick")
    info = predictor.run.data
    decoded = predictor.predict_decoded(inputs, cache=True)
    has_few_labels = info.train + info.validation < FEW_ROWS_PER_CLASS * len(task.names)
    if not (info.descriptions and has_few_labels):
        return task.priorities(decoded)
    by_chance = row_hashes(inputs) / 2**64
    return Priorities(CROWDING * by_chance, task.to_examples(inputs, decoded).target.labels)


def _diversify(candidates: list[_Candidate]) -> Iterator[_Candidate]:
    """Yield candidates by priority, penalizing crowded groups and skipping near-duplicates."""
    crowds = Counter[Any]()
    taken: list[set[str]] = []
    waiting = [(-each.priority, index, 0) for index, each in enumerate(candidates)]
    while waiting:
        _, index, crowd = heapq.heappop(waiting)
        each = candidates[index]
        if each.group is not None and (now := crowds[each.group]) > crowd:
            heapq.heappush(waiting, (CROWDING * now - each.priority, index, now))
            continue
        text = _as_text(each.inputs)
        grams = {text[index : index + 3] for index in range(max(len(text) - 2, 1))}
        if not any(_overlap(grams, other) >= NEAR_DUPLICATE for other in taken):
            taken.append(grams)
            crowds[each.group] += 1
            yield each


def _as_text(row: RowInputs) -> str:
    cells = (cell if isinstance(cell, str) else cell.written for cell in row.values())
    return " ".join(" ".join(cell[:1_000] for cell in cells).casefold().split())


def _overlap(first: set[str], second: set[str]) -> float:
    both = len(first & second)
    return both / (len(first) + len(second) - both)
