"""A featurizer as tokenizer.json and the files beside it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rnn_cli.features.featurizer import FEATURES, AnySplitter, Featurizer
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.text.locating import LocatingSplitter
from rnn_cli.text.pieces import PIECES_FILE, PieceSplitter, saved_definition
from rnn_cli.text.running import RunningSplitter
from rnn_cli.text.splitter import Patterns, Splitter
from rnn_cli.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig


def featurizer_files(featurizer: Featurizer) -> tuple[dict[str, Any], Files]:
    """The document also has constants that other programs need."""
    split = featurizer.split
    document: dict[str, Any] = {
        "settings": featurizer.settings.model_dump(mode="json"),
        "patterns": split.patterns._asdict() if isinstance(split, Splitter) else None,
        "located_tokens": split.pattern if isinstance(split, LocatingSplitter) else None,
        "sentence_end": split.sentence_end if isinstance(split, LocatingSplitter) else None,
        "running": {"by_spaces": split.by_spaces} if isinstance(split, RunningSplitter) else None,
        "max_length": featurizer.max_length,
        "blank_id": featurizer.vocabulary.blank_id,
        "vocabulary": featurizer.vocabulary.ids,
        **dict.fromkeys(kind.key for kind in FEATURES),
    }
    files: dict[str, Any] = {}
    for feature in featurizer.features:
        saved = feature.save()
        document[feature.key] = saved.entry
        files |= saved.files
    if isinstance(split, PieceSplitter):
        files[PIECES_FILE] = split.definition.encode()
    return document, files


def featurizer_from(
    document: dict[str, Any], settings: TokenizerConfig, read: FileReader
) -> Featurizer:
    split: AnySplitter
    if pattern := document["located_tokens"]:
        split = LocatingSplitter(settings, pattern, document["sentence_end"])
    elif running := document["running"]:
        split = RunningSplitter(settings, **running)
    elif settings.level == "piece":
        split = PieceSplitter(settings, saved_definition(read))
    else:
        split = Splitter(settings, Patterns(**document["patterns"]))
    features = [kind.load(entry, read) for kind in FEATURES if (entry := document.get(kind.key))]
    return Featurizer(split, Vocabulary(settings, dict(document["vocabulary"])), tuple(features))
