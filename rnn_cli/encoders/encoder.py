"""A pretrained encoder, ready to run: its tokenizer and its graph."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.errors import RnnError
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.text.pieces import PIECES_FILE, PieceSplitter, compiled

GRAPH_FILE = "encoder.onnx"
ENTRY_KEYS = ("name", "revision", "width", "weight_bits")
# Without VNNI, x86 adds two products of a byte and a weight in 16 bits. Wider weights overflow.
SAFE_WEIGHT_BITS = 7


@dataclass(frozen=True)
class PretrainedEncoder:
    name: str
    revision: str
    width: int
    weight_bits: int
    pieces: PieceSplitter
    model: OnnxModel

    file_names: ClassVar = (GRAPH_FILE, PIECES_FILE)

    @classmethod
    def open(cls, files: ModelFiles, quantised: bool = True) -> "PretrainedEncoder":
        from rnn_cli.encoders.bert import bert_graph

        tokenizer = files.json("tokenizer.json")
        weight_bits = SAFE_WEIGHT_BITS if quantised else 32
        return cls(
            name=files.name,
            revision=files.revision,
            width=files.json("config.json")["hidden_size"],
            weight_bits=weight_bits,
            pieces=PieceSplitter.adapted(TokenizerConfig(), tokenizer),
            model=OnnxModel(bert_graph(files, _marks(files.name, tokenizer), weight_bits)),
        )

    def splitter(self, settings: TokenizerConfig) -> PieceSplitter:
        return PieceSplitter.adapted(settings, json.loads(self.pieces.definition))

    def entry(self) -> dict[str, Any]:
        """With `files`, all that `load` needs."""
        return {key: getattr(self, key) for key in ENTRY_KEYS}

    def files(self) -> Files:
        return {GRAPH_FILE: self.model.graph, PIECES_FILE: self.pieces.definition.encode()}

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> "PretrainedEncoder":
        def read_model(path: Path) -> OnnxModel:
            return OnnxModel(path.read_bytes(), has_wide_weights=entry["weight_bits"] == 8)

        pieces = PieceSplitter.load(TokenizerConfig(), read)
        return cls(
            **{key: entry[key] for key in ENTRY_KEYS},
            pieces=pieces,
            model=read(GRAPH_FILE, read_model),
        )

    def portable_graph(self) -> bytes:
        """The graph, for a runtime that is given no options."""
        if not self.model.has_wide_weights:
            return self.model.graph
        from rnn_cli.system.onnx_builder import with_unsigned_weights

        return with_unsigned_weights(self.model.graph)


def _marks(name: str, tokenizer: dict[str, Any]) -> tuple[int, int]:
    """The ids around a text. The vocabulary plays no part in them, and is slow to compile."""
    empty = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
    bare = {"version": "1.0", "model": empty, "post_processor": tokenizer.get("post_processor")}
    marks = compiled(json.dumps(bare)).encode("").ids
    if len(marks) != 2:
        raise RnnError(f"The tokenizer of {name} does not put BERT's two marks around a text.")
    return marks[0], marks[1]
