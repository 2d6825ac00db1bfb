"""`rnn audit` finds doubtful labels: each row is judged by a model that never saw it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnn_cli.config.loading import ConfigSource
from rnn_cli.data.examples import Examples, Origin
from rnn_cli.errors import RnnError
from rnn_cli.tasks import Task
from rnn_cli.training.calibration import calibrate
from rnn_cli.training.cross_validation import cross_validate
from rnn_cli.training.lock import training_lock
from rnn_cli.training.preparation import prepare
from rnn_cli.training.progress import Progress
from rnn_cli.training.train import start_trainer
from rnn_cli.workflows.configuring import Sources, configure

FOLDS = 5


@dataclass(frozen=True)
class Audit:
    task: Task
    findings: dict[str, Any]  # what `--json` prints


@training_lock()
def audit_labels(
    source: ConfigSource | None, data: Any, overrides: Mapping[str, Any] | None, progress: Progress
) -> Audit:
    request = configure(source, Sources(data), {**(overrides or {}), "data.test_split": 0})
    if request.teacher:
        raise RnnError(
            "A teacher may have learnt these very labels. Audit without training.teacher."
        )
    corpus = request.corpus.without_validation()
    rows = corpus.labelled
    origins = rows.origins or [Origin(corpus.record.name, n) for n in range(1, len(rows) + 1)]
    rows = replace(rows, origins=origins)
    prepared = prepare(replace(request, corpus=replace(corpus, labelled=rows)).job())
    progress.model_planned(request.config, [])
    trainer = start_trainer(prepared)
    held_out = cross_validate(prepared, trainer, FOLDS, progress)
    judged = calibrate(prepared, trainer.task, held_out)

    task = judged.task
    doubt = task.doubt(judged.rows, judged.answers)
    suggested = task.as_examples(judged.rows.texts, judged.answers)
    suspects = [
        {
            "row": _origin(judged.rows, row).row,
            "text": judged.rows.texts[row],
            "label": judged.rows.answer(row),
            "suggested": suggested.answer(row),
            "score": float(doubt[row]),
            "file": _origin(judged.rows, row).file,
        }
        for row in np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt)]
    ]
    conflicts = [
        {
            "text": rows.texts[copies[0]],
            "rows": [origins[row].row for row in copies],
            "labels": [rows.answer(row) for row in copies],
            "files": [origins[row].file for row in copies],
        }
        for copies in rows.conflicts()
    ]
    findings = {
        "suspects": suspects,
        "cross_validation": judged.metrics,
        "conflicts": conflicts,
        "confused": task.confused_pairs(judged.rows, judged.answers),
        "files": list(dict.fromkeys(origin.file for origin in origins)),
    }
    return Audit(task, findings)


def _origin(rows: Examples, row: int) -> Origin:
    return rows.origins[row] if rows.origins else Origin("", row + 1)
