"""The families of encoders: what each calls its weights, and how it orders the shared blocks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rnn_cli.encoders.blocks import Blocks, Heads


@dataclass(frozen=True)
class Dimensions:
    """An encoder's sizes, as its config.json has them."""

    width: int
    heads: int
    depth: int
    positions: int


@dataclass
class Family(ABC):
    blocks: Blocks
    config: dict[str, Any]
    position_ids: str  # 0, 1, ... along a window
    padding_bias: str  # (windows, 1, 1, length): for attention scores, far below 0 at padding
    longest: int  # window

    layer_name: ClassVar = "encoder.layer.{}"
    size_keys: ClassVar = ("hidden_size", "num_attention_heads", "num_hidden_layers")
    # Settings that could be otherwise, with the one value that is supported.
    required: ClassVar[dict[str, Any]] = {}
    first_position: ClassVar = 0

    @classmethod
    def dimensions_in(cls, config: dict[str, Any]) -> Dimensions:
        width, heads, depth = (int(config[key]) for key in cls.size_keys)
        return Dimensions(
            width, heads, depth, config["max_position_embeddings"] - cls.first_position
        )

    @cached_property
    def dimensions(self) -> Dimensions:
        return self.dimensions_in(self.config)

    @abstractmethod
    def embed(self, ids: str) -> str:
        """Add the embedding layer, from ids (windows, length) to (tokens, width)."""

    @abstractmethod
    def layer(self, x: str, index: int) -> str: ...

    def output(self, x: str) -> str:
        """Return a layer's output as it should be read, with any final normalization."""
        return x

    def _as_rows(self, x: str) -> str:
        return self.blocks.graph("Reshape", x, [-1, self.dimensions.width])

    @cached_property
    def heads(self) -> Heads:
        windows = self.blocks.graph.axis_length(self.padding_bias, 0)
        return Heads(self.dimensions.heads, self.dimensions.width // self.dimensions.heads, windows)

    def _by_distance(self, table: np.ndarray) -> str:
        """Add a relative-position bias, from a (2 × longest - 1, heads) table, to the padding's."""
        g = self.blocks.graph
        distances = g("Sub", self.position_ids, g("Unsqueeze", self.position_ids, [1]))
        rows = g("Add", distances, self.longest - 1)
        return g("Add", self.padding_bias, g("Gather", table.T.astype(np.float64), rows, axis=1))

    @property
    def _distances(self) -> np.ndarray:
        return np.arange(1 - self.longest, self.longest)


class Bert(Family):
    required: ClassVar = {"hidden_act": "gelu", "position_embedding_type": "absolute"}
    query_key_value: ClassVar = tuple(f"attention.self.{p}" for p in ("query", "key", "value"))
    attention_output: ClassVar = "attention.output.dense"
    attention_norm: ClassVar = "attention.output.LayerNorm"
    widening: ClassVar = "intermediate.dense"
    narrowing: ClassVar = "output.dense"
    output_norm: ClassVar = "output.LayerNorm"

    def embed(self, ids: str) -> str:
        """Add the word, position and token type embeddings, and their normalization."""
        weights = self.blocks.weights
        g = self.blocks.graph
        positions = weights["embeddings.position_embeddings.weight"][self.first_position :]
        first_kind = weights.get("embeddings.token_type_embeddings.weight", [np.float32(0)])[0]
        words = self.blocks.rows(weights["embeddings.word_embeddings.weight"], ids)
        x = g("Add", words, g("Gather", positions[: self.longest] + first_kind, self.position_ids))
        return self._normalise(self._as_rows(x), "embeddings.LayerNorm")

    def layer(self, x: str, index: int) -> str:
        """Add one post-norm transformer layer: self-attention, then the feed-forward block."""
        blocks = self.blocks
        name = self.layer_name.format(index)
        projected = blocks.dense(x, *(f"{name}.{part}" for part in self.query_key_value))
        mixed = blocks.attention(projected, self.heads, self.attention_bias)
        update = blocks.dense(mixed, f"{name}.{self.attention_output}")
        x = self._normalise(blocks.graph("Add", x, update), f"{name}.{self.attention_norm}")
        wide = blocks.gelu(blocks.dense(x, f"{name}.{self.widening}"))
        update = blocks.dense(wide, f"{name}.{self.narrowing}", follows_gelu=True)
        return self._normalise(blocks.graph("Add", x, update), f"{name}.{self.output_norm}")

    @cached_property
    def attention_bias(self) -> str:
        return self.padding_bias

    def _normalise(self, x: str, name: str) -> str:
        return self.blocks.layer_norm(x, name, float(self.config.get("layer_norm_eps", 1e-12)))


class Roberta(Bert):
    """RoBERTa and XLM-R."""

    required: ClassVar = Bert.required | {"pad_token_id": 1}
    first_position = 2  # they are counted from after the padding's id


class DistilBert(Bert):
    layer_name = "transformer.layer.{}"
    size_keys = ("dim", "n_heads", "n_layers")
    required: ClassVar = {"activation": "gelu"}
    query_key_value = tuple(f"attention.{part}_lin" for part in "qkv")
    attention_output = "attention.out_lin"
    attention_norm = "sa_layer_norm"
    widening = "ffn.lin1"
    narrowing = "ffn.lin2"
    output_norm = "output_layer_norm"


class Mpnet(Roberta):
    """MPNet, whose attention heads have a relative-position bias."""

    required: ClassVar = Roberta.required | {"relative_attention_num_buckets": 32}
    query_key_value = tuple(f"attention.attn.{part}" for part in "qkv")
    attention_output = "attention.attn.o"
    attention_norm = "attention.LayerNorm"

    @cached_property
    def attention_bias(self) -> str:
        # On each side, 8 buckets hold one distance each, and 8 more widen up to a distance of 128.
        size = np.abs(self._distances)
        far = 8 + np.floor(2 * np.log2(np.maximum(size, 8) / 8) + 1e-6).astype(int)
        buckets = np.where(size < 8, size, np.minimum(far, 15)) + 16 * (self._distances > 0)
        table = self.blocks.weights["encoder.relative_attention_bias.weight"]
        return self._by_distance(table[buckets])


class ModernBert(Family):
    """ModernBERT: pre-norm, with rotary positions and mostly local attention."""

    layer_name = "layers.{}"
    required: ClassVar = {"hidden_activation": "gelu"}

    def embed(self, ids: str) -> str:
        words = self.blocks.rows(self.blocks.weights["embeddings.tok_embeddings.weight"], ids)
        return self._normalise(self._as_rows(words), "embeddings.norm")

    def layer(self, x: str, index: int) -> str:
        """Add one pre-norm transformer layer: rotary attention, then a gated feed-forward block."""
        blocks = self.blocks
        g = blocks.graph
        name = self.layer_name.format(index)
        is_global = self._is_global(index)
        normal = self._normalise(x, f"{name}.attn_norm") if index else x
        projected = blocks.dense(normal, f"{name}.attn.Wqkv")
        bias = self.padding_bias if is_global else self._nearby_only
        mixed = blocks.attention(projected, self.heads, bias, self._angles(is_global))
        x = g("Add", x, blocks.dense(mixed, f"{name}.attn.Wo"))
        normal = self._normalise(x, f"{name}.mlp_norm")
        wide, gate = blocks.split(blocks.dense(normal, f"{name}.mlp.Wi"), 2)
        return g("Add", x, blocks.dense(g("Mul", blocks.gelu(wide), gate), f"{name}.mlp.Wo"))

    def output(self, x: str) -> str:
        return self._normalise(x, "final_norm")

    def _is_global(self, index: int) -> bool:
        if kinds := self.config.get("layer_types"):
            return kinds[index] == "full_attention"
        return index % self.config["global_attn_every_n_layers"] == 0

    def _angles(self, is_global: bool) -> np.ndarray:
        if by_kind := self.config.get("rope_parameters"):  # as transformers saves it from 5.0
            base = by_kind["full_attention" if is_global else "sliding_attention"]["rope_theta"]
        else:
            base = self.config["global_rope_theta" if is_global else "local_rope_theta"]
        head = self.heads.width
        return np.outer(np.arange(self.longest), base ** -(np.arange(0, head, 2) / head))

    @cached_property
    def _nearby_only(self) -> str:
        is_far = np.abs(self._distances) > self.config["local_attention"] // 2
        return self._by_distance(-1e4 * is_far[:, None])

    def _normalise(self, x: str, name: str) -> str:
        return self.blocks.layer_norm(x, name, float(self.config.get("norm_eps", 1e-5)))


# By the `model_type` in config.json.
FAMILIES: dict[str, type[Family]] = {
    "bert": Bert,
    "roberta": Roberta,
    "xlm-roberta": Roberta,
    "distilbert": DistilBert,
    "mpnet": Mpnet,
    "modernbert": ModernBert,
}
