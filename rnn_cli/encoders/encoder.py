"""A pretrained encoder, ready to run: its tokenizer and its graph."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.text.pieces import PIECES_FILE, HFTokenizer, load_definition

GRAPH_FILE = "encoder.onnx"
ENTRY_KEYS = ("name", "revision", "width", "gives_sentence_vectors")


@dataclass(frozen=True)
class PretrainedEncoder:
    name: str
    revision: str
    width: int
    gives_sentence_vectors: bool  # whether it was trained so that its mean vectors compare
    pieces: HFTokenizer
    model: OnnxModel

    file_names: ClassVar = (GRAPH_FILE, PIECES_FILE)

    def entry(self) -> dict[str, Any]:
        """Return the manifest entry that `load` needs beside `files`."""
        return {key: getattr(self, key) for key in ENTRY_KEYS}

    def files(self) -> Files:
        return {GRAPH_FILE: self.model.graph, PIECES_FILE: self.pieces.definition.encode()}

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> "PretrainedEncoder":
        return cls(
            **{key: entry[key] for key in ENTRY_KEYS},
            pieces=HFTokenizer(load_definition(read)),
            model=OnnxModel(read(GRAPH_FILE, Path.read_bytes)),
        )
