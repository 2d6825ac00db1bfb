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
from rnn_cli.config.model_spec import CELLS
from rnn_cli.config.schema import Config
from rnn_cli.errors import RnnError
from rnn_cli.reporting.rendering import render
from rnn_cli.system.storage import write_new_folder
from rnn_cli.tasks import settings_without_effect, task_factory
from rnn_cli.text.languages import is_chinese
from rnn_cli.training.job import Job
from rnn_cli.training.preprocessing import preprocess
from rnn_cli.workflows.configuring import Sources, load_config_and_data
from rnn_cli.workflows.preview import preview

TEMPLATE = "train.py.jinja"
PLAIN_CONFIG = "lstm.yaml"
COMBINING_MARK = regex.compile(r"\p{M}")


def write_script(
    source: ConfigSource | None, data: Sources, overrides: Mapping[str, Any], out: Path
) -> None:
    """Write a config as train.py in plain Keras, with its data as rows.jsonl."""
    name, config, splits = load_config_and_data(source, data, overrides, PLAIN_CONFIG)
    if config.model.decoder == "edits":
        raise RnnError(
            "Plain Keras lacks the edit tagger that suits this data. To write an encoder-decoder "
            "instead, add --config text_to_text.yaml --set model.decoder=attention."
        )
    rows_preview = preview(name, config, splits)
    formatter = rows_preview.task.formatter
    if not (formatter.templates / TEMPLATE).exists():
        raise RnnError(
            f"rnn script does not write a {formatter.model_noun}. It is for classes, language "
            "models and text to text."
        )
    ignored = {each.key for each in settings_without_effect(config)}
    plain = task_factory(config).default_config or PLAIN_CONFIG
    for setting in _unsupported_settings(config, splits.dataset_info.schema.input_keys):
        if setting.partition(":")[0] not in ignored:
            raise RnnError(
                f"Plain Keras lacks {setting}, and leaving it out would change the model. "
                f"Leave it out, or start from --config {plain}."
            )
    if not splits.test:
        raise RnnError(
            "The script ends with a test score, so it needs test rows (data.test_split)."
        )

    plain_config = load_config(config, {"embedding.kind": "learned", "model.linear": False})
    preprocessed = preprocess(Job(plain_config, rows_preview.task, splits))
    has_chinese = is_chinese(splits.train.texts)
    all_texts = [*splits.train.texts, *(row.get("output", "") for row in rows_preview.rows)]
    program = render(
        f"task/{TEMPLATE}",
        formatter.templates,
        config=config,
        preprocessed=preprocessed,
        task=preprocessed.task,
        cell=CELLS[config.model.cell][0],
        batch_size=config.training.batch_size_for(len(splits.train)),
        has_chinese=has_chinese,
        has_marks=any(map(COMBINING_MARK.search, all_texts)),
        has_validation=len(splits.validation) > 0,
        left_out=[
            key
            for key in _omitted_settings(config, has_chinese)
            if key.partition(":")[0] not in ignored
        ],
    )
    rows = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows_preview.rows)
    files = {"train.py": program, "rows.jsonl": rows}
    write_new_folder(
        out, {name: text.encode(errors="backslashreplace") for name, text in files.items()}
    )


def _unsupported_settings(config: Config, input_keys: list[str]) -> Iterator[str]:
    """Return the settings that plain Keras lacks, and whose absence would change the model."""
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


def _omitted_settings(config: Config, has_chinese: bool) -> Iterator[str]:
    """Return the settings that the script leaves out, for the comment at its top."""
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
