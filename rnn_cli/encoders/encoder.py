"""A pretrained encoder, ready to run: its tokenizer and its graph."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.errors import RnnError
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.text.pieces import PIECES_FILE, PieceSplitter

GRAPH_FILE = "encoder.onnx"
ENTRY_KEYS = ("name", "revision", "width", "weight_bits", "gives_sentence_vectors")
# Without VNNI, x86 adds two products of a byte and a weight in 16 bits. Wider weights overflow.
SAFE_WEIGHT_BITS = 7
LONGEST_WINDOW = 256  # attention costs the square of it
# Any text shows which of a model's channels are large. It is the same for everyone, so that one
# model gives one graph, whose vectors can be cached.
SAMPLE_TEXT = (
    "Why hasn't my card arrived? I ordered it on 3 May, and paid $12.50 for it. The film is slow, "
    "but its last hour is a joy! Shares in Lisbon fell by 2% as the rain set in. Gracias, ça va. "
    "这家酒店的房间很干净，服务也不错。球队昨天在北京赢了比赛，明天还要考试吗？"
)


@dataclass(frozen=True)
class PretrainedEncoder:
    name: str
    revision: str
    width: int
    weight_bits: int
    gives_sentence_vectors: bool  # whether it was trained so that its mean vectors compare
    pieces: PieceSplitter
    model: OnnxModel

    file_names: ClassVar = (GRAPH_FILE, PIECES_FILE)

    @classmethod
    def open(
        cls, files: ModelFiles, layers: Sequence[int] | None = None, quantised: bool = True
    ) -> "PretrainedEncoder":
        from rnn_cli.encoders.choice import family_of
        from rnn_cli.encoders.graph import Reading, encoder_graph
        from rnn_cli.encoders.tokenizer import marks_of, tokenizer_of

        config = files.json("config.json")
        family = family_of(files)
        shape = family.shape_in(config)
        tokenizer = tokenizer_of(files)
        pieces = PieceSplitter.adapted(TokenizerConfig(), tokenizer)
        own_limit = files.sentence_settings.get("max_seq_length") or LONGEST_WINDOW
        reading = Reading(
            family=family,
            config=config,
            marks=marks_of(files.name, tokenizer),
            longest=min(shape.positions, own_limit, LONGEST_WINDOW),
            layers=_chosen_layers(layers, files, shape.depth),
        )
        weight_bits = SAFE_WEIGHT_BITS if quantised else 32
        sample_ids = pieces.ids(pieces.all([SAMPLE_TEXT])).values
        return cls(
            name=files.name,
            revision=files.revision,
            width=shape.width,
            weight_bits=weight_bits,
            gives_sentence_vectors=files.is_sentence_model and reading.layers == (shape.depth,),
            pieces=pieces,
            model=OnnxModel(encoder_graph(files, reading, weight_bits, sample_ids)),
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


def _chosen_layers(wanted: Sequence[int] | None, files: ModelFiles, depth: int) -> tuple[int, ...]:
    if wanted is None:
        return (depth,)
    if max(wanted) > depth:
        raise RnnError(f"features.encoder_layers: {files.name} has the layers 1 to {depth} only.")
    return tuple(sorted(set(wanted)))
