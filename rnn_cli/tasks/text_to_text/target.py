"""Another text for each row. A source that has several targets has a row for each."""

from collections import defaultdict
from dataclasses import dataclass

from rnn_cli.data.examples import Examples
from rnn_cli.data.target import Target


@dataclass(frozen=True)
class TargetTexts(Target[str]):
    task = "text_to_text"
    kind = "text"
    key = "output"
    repeats_may_differ = True
    has_alternatives = True
    numbers_matter = True


def targets_by_source(rows: Examples[TargetTexts]) -> dict[str, list[str]]:
    targets = defaultdict(list)
    for source, target in zip(rows.texts, rows.target.labels, strict=True):
        targets[source].append(target)
    return targets
