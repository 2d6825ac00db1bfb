"""A run's config is stored data, so it opens whichever release wrote it."""

from pathlib import Path
from typing import Any


def is_a_runs_own(path: Path) -> bool:
    return path.name == "config.yaml" and path.with_name("run.json").is_file()


def upgrade_stored_config(sections: dict[str, Any]) -> None:
    if isinstance(tokenizer := sections.get("tokenizer"), dict):
        tokenizer.pop("rules", None)  # the run has its patterns in tokenizer.json
    if isinstance(model := sections.get("model"), dict):
        model.setdefault("gate_start", "keras")
