"""A linear model of TF-IDF: of token ids and pairs of them, and of subword ids."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from rnn_cli.config.model_spec import InputSizes
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.features.subwords import LookupFeatures, Subwords
from rnn_cli.linear.base import EnsembleMember, LayerRecipe, MemberData

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph

MAX_WEIGHTS = 4_000_000  # of one bag
MIN_FEATURES = 5_000
# In few rows most words occur once. Their subwords recur, so those count for more than they do.
ROWS_FOR_WORDS_TO_RECUR = 300
WEIGHT_OF_RARE_TOKENS = 0.6
# Of the texts. Chinese ones have subwords only in a stray number or Latin word, which would then
# count for as much as the whole text.
MIN_WITH_SUBWORDS = 0.8


@dataclass(frozen=True)
class Tfidf:
    sizes: InputSizes  # a pair's key is the first id times `words`, plus the second
    of_subwords: bool
    keys: np.ndarray  # (features,) int64, ascending
    idf: np.ndarray

    @classmethod
    def fit(
        cls, inputs: ModelInputs, sizes: InputSizes, of_subwords: bool, max_features: int
    ) -> tuple["Tfidf", Any]:
        """Fit the IDF of the commonest keys, and also return these texts' TF-IDF matrix."""
        keys, counts = _term_counts(inputs, sizes.words, of_subwords)
        document_frequency = np.bincount(counts.indices, minlength=len(keys))
        kept = np.sort(
            np.argsort(-document_frequency, kind="stable")[
                : min(max_features, np.count_nonzero(document_frequency))
            ]
        )
        idf = np.log((1 + len(inputs)) / (1 + document_frequency[kept])) + 1
        tfidf = cls(sizes, of_subwords, keys[kept], idf.astype(np.float32))
        return tfidf, _tfidf_normalize(counts[:, kept], tfidf.idf)

    @property
    def name(self) -> str:
        return "subwords" if self.of_subwords else "tokens"

    @property
    def slots(self) -> int:
        return self.sizes.subword_slots if self.of_subwords else 0

    def matrix(self, inputs: ModelInputs) -> Any:
        """Return the sparse TF-IDF matrix of (texts, features), with rows of unit length."""
        from scipy.sparse import csr_array

        keys, counts = _term_counts(inputs, self.sizes.words, self.of_subwords)
        _, here, there = np.intersect1d(keys, self.keys, assume_unique=True, return_indices=True)
        renumber = csr_array((np.ones(len(here)), (here, there)), (len(keys), len(self.keys)))
        return _tfidf_normalize(counts @ renumber, self.idf)

    def product_in_graph(self, graph: "Graph", batch: str, weights: np.ndarray) -> str:
        """Add ONNX nodes that compute `matrix @ weights` from the network's input."""
        features = len(self.keys)
        keys = self._keys_in_graph(graph, batch)
        rows = graph.axis_length(keys, 0)
        indices = graph.index_of(self.keys, keys)
        # A cell is a text and a feature in one number. Its count is the term's frequency.
        firsts = graph("Mul", graph("Unsqueeze", graph.arange(rows), [1]), features)
        is_known = graph("Reshape", graph("GreaterOrEqual", indices, 0), [-1])
        cells = f"{self.name}_cells"
        counts = f"{self.name}_counts"
        all_cells = graph("Compress", graph("Add", firsts, indices), is_known)
        graph.add("Unique", [all_cells], [cells, "", "", counts], {})
        texts = graph("Unsqueeze", graph("Div", cells, features), [1])
        indices = graph("Mod", cells, features)

        frequency = graph("Add", graph("Log", graph.to_float(counts)), np.float32(1))
        values = graph(
            "Unsqueeze", graph("Mul", frequency, graph("Gather", self.idf, indices)), [1]
        )
        products = graph("Mul", graph.to_float(graph("Gather", weights, indices)), values)

        def by_text(x: str, width: int) -> str:
            nothing = graph("ConstantOfShape", graph("Concat", rows, [width], axis=0))
            return graph("ScatterND", nothing, texts, x, reduction="add")

        squares = graph("Max", by_text(graph("Mul", values, values), 1), np.float32(1e-12))
        return graph("Div", by_text(products, weights.shape[1]), graph("Sqrt", squares))

    def _keys_in_graph(self, graph: "Graph", batch: str) -> str:
        """Add ONNX nodes for each text's keys: its subword ids, or its ids and their bigrams."""
        from rnn_cli.system.onnx_builder import END, INT64

        if self.sizes.channels > 1:
            first = 1 if self.of_subwords else 0
            batch = graph("Slice", batch, [first], [1 + self.slots], [2])
        keys = graph("Cast", graph("Flatten", batch), to=INT64)
        if self.of_subwords:
            return keys
        before = graph("Slice", keys, [0], [-1], [1])
        after = graph("Slice", keys, [1], [END], [1])
        pairs = graph("Add", graph("Mul", before, self.sizes.words), after)
        return graph("Concat", keys, pairs, axis=1)


@dataclass(frozen=True)
class TfidfMember(EnsembleMember):
    bags: list[tuple[Tfidf, np.ndarray]]  # each with its (features, outputs) weights
    bias: np.ndarray
    out_of_fold: np.ndarray | None = None
    name = "TF-IDF"

    @classmethod
    def fit(cls, data: MemberData) -> Self:
        """Fit a linear model on the TF-IDF of tokens and bigrams, and of any subwords."""
        from scipy import sparse

        max_features = max(MAX_WEIGHTS // data.task.outputs, MIN_FEATURES)
        bags = []
        matrices = []
        for of_subwords in (False, True) if data.sizes.subwords else (False,):
            tfidf, matrix = Tfidf.fit(data.inputs, data.sizes, of_subwords, max_features)
            if not of_subwords or np.mean(matrix.sum(axis=1) > 0) >= MIN_WITH_SUBWORDS:
                bags.append(tfidf)
                matrices.append(matrix)
        ones = sparse.csr_array(np.ones((len(data.rows), 1)))
        has_rare_words = len(bags) > 1 and len(data.rows) <= ROWS_FOR_WORDS_TO_RECUR
        scale = WEIGHT_OF_RARE_TOKENS if has_rare_words else 1.0
        features = sparse.hstack([scale * matrices[0], *matrices[1:], ones], "csr")
        weights = data.task.fit_sparse(features, data.rows, data.row_weights)
        *by_bag, bias = np.split(weights, np.cumsum([len(bag.keys) for bag in bags]))
        by_bag[0] *= scale
        out_of_fold = data.out_of_fold(features, data.task.fit_sparse)
        return cls(list(zip(bags, by_bag, strict=True)), bias[0], out_of_fold)

    @property
    def parameters(self) -> int:
        return sum(weights.size for _, weights in self.bags)

    def logits(self, inputs: ModelInputs) -> np.ndarray:
        return self.bias + sum(tfidf.matrix(inputs) @ weights for tfidf, weights in self.bags)

    def layers(self, weight: float) -> list[LayerRecipe]:
        """Describe a `Bag` layer for each TF-IDF vocabulary."""
        recipes = []
        for tfidf, weights in self.bags:
            features, outputs = weights.shape
            options = {"features": features, "outputs": outputs, "name": tfidf.name}
            options |= {"words": tfidf.sizes.words, "slots": tfidf.slots}
            recipes.append(LayerRecipe("Bag", options, [tfidf.keys, tfidf.idf, weight * weights]))
        return recipes

    def add_to_graph(self, graph: "Graph", batch: str, weight: float) -> list[str]:
        return [
            tfidf.product_in_graph(graph, batch, (weight * weights).astype(np.float16))
            for tfidf, weights in self.bags
        ]


def _term_counts(inputs: ModelInputs, words: int, of_subwords: bool) -> tuple[np.ndarray, Any]:
    """Return the distinct keys, and a sparse matrix of how often each text has each."""
    from scipy.sparse import csr_array

    def counted(rows: np.ndarray, columns: np.ndarray, *shape: int) -> Any:
        return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)

    token_indices = inputs.tokens.token_indices
    row_ids = token_indices.row_ids
    if of_subwords:
        table = cast(LookupFeatures, inputs.channels[Subwords.key]).table
        by_text = counted(row_ids, token_indices.values, len(inputs), len(table))
        by_token = counted(table.nonzero()[0], table[table > 0], len(table), table.max() + 1)
        return np.arange(by_token.shape[1]), by_text @ by_token
    ids = inputs.ids.values.astype(np.int64)
    paired = row_ids[1:] == row_ids[:-1]
    empty = np.flatnonzero(token_indices.lengths == 0)
    blanks = np.full(len(empty), inputs.vocabulary.blank_id)
    held = [ids, (ids[:-1] * words + ids[1:])[paired], blanks]
    keys, columns = np.unique(np.concatenate(held), return_inverse=True)
    rows = np.concatenate([row_ids, row_ids[1:][paired], empty])
    return keys, counted(rows, columns, len(inputs), len(keys))


def _tfidf_normalize(counts: Any, idf: np.ndarray) -> Any:
    counts.data = ((1 + np.log(counts.data)) * idf[counts.indices]).astype(np.float32)
    counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
    return counts
