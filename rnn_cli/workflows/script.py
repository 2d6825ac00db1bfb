"""`rnn script`: a config as a program in plain Keras. Each task's template is its train.py.jinja.

Only numbers and fixed words from the config go into the program. Texts, labels and the names of
columns stay in rows.jsonl.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import regex

from rnn_cli.config.loading import ConfigSource, load_config
from rnn_cli.config.plan import CELLS
from rnn_cli.config.schema import Config
from rnn_cli.errors import RnnError
from rnn_cli.reporting.rendering import render
from rnn_cli.system.storage import write_new_folder
from rnn_cli.tasks import settings_without_effect, setup_for
from rnn_cli.text.languages import is_chinese
from rnn_cli.training.job import Job
from rnn_cli.training.preparation import prepare
from rnn_cli.workflows.configuring import Sources, read_and_choose
from rnn_cli.workflows.preview import preview

TEMPLATE = "train.py.jinja"
PLAIN_CONFIG = "lstm.yaml"
COMBINING_MARK = regex.compile(r"\p{M}")


def write_script(
    source: ConfigSource | None, data: Sources, overrides: Mapping[str, Any], out: Path
) -> None:
    name, config, corpus = read_and_choose(source, data, overrides, PLAIN_CONFIG)
    found = preview(name, config, corpus)
    display = found.task.display
    if not (display.templates / TEMPLATE).exists():
        raise RnnError(
            f"rnn script does not write a {display.model_noun}. It is for classes, language "
            "models and text to text."
        )
    idle = {each.key for each in settings_without_effect(config)}
    plain = setup_for(config).default_config or PLAIN_CONFIG
    for setting in _other_models(config, corpus.record.schema.input_keys):
        if setting.partition(":")[0] not in idle:
            raise RnnError(
                f"Plain Keras lacks {setting}, and leaving it out would change the model. "
                f"Leave it out, or start from --config {plain}."
            )
    if not corpus.test:
        raise RnnError(
            "The script ends with a test score, so it needs test rows (data.test_split)."
        )

    learnt_table = load_config(config, {"embedding.kind": "learned", "model.linear": False})
    prepared = prepare(Job(learnt_table, found.task, corpus))
    has_chinese = is_chinese(corpus.train.texts)
    all_texts = [*corpus.train.texts, *(row.get("output", "") for row in found.rows)]
    program = render(
        f"task/{TEMPLATE}",
        display.templates,
        config=config,
        prepared=prepared,
        task=prepared.task,
        cell=CELLS[config.model.cell][0],
        batch_size=config.training.batch_size_for(len(corpus.train)),
        has_chinese=has_chinese,
        has_marks=any(map(COMBINING_MARK.search, all_texts)),
        has_validation=len(corpus.validation) > 0,
        left_out=[
            key for key in _left_out(config, has_chinese) if key.partition(":")[0] not in idle
        ],
    )
    rows = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in found.rows)
    files = {"train.py": program, "rows.jsonl": rows}
    write_new_folder(
        out, {name: text.encode(errors="backslashreplace") for name, text in files.items()}
    )


def _other_models(config: Config, input_keys: list[str]) -> Iterator[str]:
    kind = config.embedding.kind
    settings = {
        "features.encoder": config.features.encoder,
        "features.subwords": config.features.subwords,
        "features.evidence": config.features.evidence,
        "model.linear": config.model.linear is True,
        "tokenizer.level: piece": config.tokenizer.level == "piece",
        "tokenizer.index: hash": config.tokenizer.index == "hash",
        "tokenizer.ngram_range": config.tokenizer.ngram_range != (1, 1),
        f"embedding.kind: {kind}": kind not in ("learned", "cooccurrence"),
        "embedding.trainable: false": not config.embedding.trainable,
        "training.teacher": config.training.teacher,
        "data.pair or data.columns": input_keys[1:],
    }
    return filter(settings.get, settings)


def _left_out(config: Config, has_chinese: bool) -> Iterator[str]:
    training = config.training
    is_segmented = config.tokenizer.level == "word" and config.tokenizer.chinese == "words"
    is_segmented &= has_chinese
    is_counted = config.embedding.kind == "cooccurrence"
    is_adam_like = training.optimizer in ("sparse_adam", "muon")
    settings = {
        "tokenizer.chinese: words (each Chinese character is a token)": is_segmented,
        "embedding.kind: cooccurrence (the vectors start at random)": is_counted,
        "embedding.in_8_bits": config.embedding.in_8_bits,
        "model.linear": config.model.linear,
        f"training.optimizer: {training.optimizer} (this is Adam)": is_adam_like,
        "training.cross_validate": training.cross_validate,
        "training.learn_names": training.learn_names,
        "training.refit": training.refit,
    }
    return filter(settings.get, settings)
