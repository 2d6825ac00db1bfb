"""Each token's candidate edits, with how often training had each in that context."""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn_cli.features.base import LabelledTokens
from rnn_cli.features.featurizer import MAX_TOKENS, Featurizer
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.system.storage import FileReader, Files, mapped_array
from rnn_cli.tasks.text_to_text.edits.alignment import KEEP, Edit, tokenize
from rnn_cli.text.ngrams import KEY_MULTIPLIER, ngram_hashes, search_sorted_keys
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenAlignment, TokenizedTexts, from_token_lists, stable_hashes

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

COUNT_FILES = ("edit-keys.npy", "edit-counts.npy")
WORD_EDITS = 6  # candidates that a word brings itself
SHARED_EDITS = 10  # candidates of every word
MIN_WORDS_SHARING = 10
EDIT_ROWS = 4_096  # edits are hashed to rows of a table, so that every fold has the same model
CONTEXTS = 7
NEW_WORD_CONTEXTS = 2  # the last of those, which count only for a word that training lacks
MIN_SUFFIXED_LENGTH = 5


@dataclass(frozen=True)
class EditTokenizer:
    settings: "TokenizerConfig"

    def __call__(self, text: str) -> list[str]:
        return [_normalize(token) for token in tokenize(text)]

    def tokenize_batch(self, texts: Sequence[str]) -> TokenizedTexts:
        """Tokenize texts. Their `cased` tokens are as written, with the whitespace before each."""
        written = from_token_lists(map(tokenize, texts))
        tokens = from_token_lists([list(map(_normalize, written.unique_tokens[1:]))])
        indices = np.append(0, tokens.token_indices.values)[written.token_indices.values]
        lengths = written.token_indices.lengths
        no_offsets = Ragged(np.zeros((len(indices), 0), int), lengths)
        alignment = TokenAlignment(no_offsets, written)
        return TokenizedTexts(tokens.unique_tokens, Ragged(indices, lengths), alignment)


def _normalize(token: str) -> str:
    return unicodedata.normalize("NFC", token.lstrip())


@dataclass(frozen=True)
class EditInputs(ModelInputs):
    edits: Sequence[Edit] = ()
    candidates: Any = None  # (positions, slots): indices into `edits`. Keeping is first; -1 is none
    counts: Any = None  # (positions, slots, CONTEXTS)
    true_slots: Any = None  # (positions,), in training. -1 where no candidate is right

    @cached_property
    def edit_rows(self) -> np.ndarray:
        """Each candidate's row in the table of edits, with 0 for none."""
        rows = _edit_hashes(self.edits) % np.uint64(EDIT_ROWS - 1) + np.uint64(1)
        return np.append(rows.astype(np.int32), np.int32(0))[self.candidates]

    def padded_candidates(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return these texts' candidates, and their log counts, as a padded batch."""
        arrays = (self.edit_rows, self.counts)
        candidates, counts = (Ragged(a, self.lengths).padded(rows, at_least=1) for a in arrays)
        counts[counts[..., 0].any(axis=2), :, -NEW_WORD_CONTEXTS:] = 0
        return [candidates, np.log(counts + np.float32(0.1), dtype=np.float32)]


@dataclass(frozen=True)
class EditFeaturizer(Featurizer):
    edits: Sequence[Edit] = (KEEP,)
    shared: int = 1  # how many of the first `edits` are candidates of every word
    word_edits: dict[str, list[int]] = field(default_factory=dict)
    keys: Any = None  # sorted hashes of a context with an edit
    counts: Any = None

    @property
    def max_length(self) -> int:
        return MAX_TOKENS

    def fit_transform(self, texts: LabelledTokens) -> tuple[Self, EditInputs]:
        """Count the edits. A training token's own counts leave its fold out."""
        featurizer, inputs = super().fit_transform(texts)
        labels = Ragged(texts.encoded_labels, texts.tokens.token_indices.lengths)
        true_edits = labels.truncated(MAX_TOKENS, self.settings.truncating).values.tolist()
        words = [inputs.tokens.unique_tokens[n] for n in inputs.tokens.token_indices.values]
        fitted = replace(
            self, features=featurizer.features, **_choose_candidates(words, true_edits)
        )

        results = _result_hashes(true_edits, words)
        # In the counts, a result stands beside its neighbours' results, as in the target.
        keys = _context_keys(
            inputs.tokens, _edit_hashes(true_edits)[:, None], results[:, None], results
        )
        distinct, totals = np.unique(keys, return_counts=True)
        fitted = replace(fitted, keys=distinct, counts=totals.astype(np.uint32))

        candidates, candidate_results, queries = fitted._candidates(inputs.tokens)
        counts = _look_up(fitted.keys, fitted.counts, queries, candidates)
        folds = np.repeat(texts.folds, inputs.lengths)
        for fold in np.unique(folds):
            inside = folds == fold
            own = np.unique(keys[inside], return_counts=True)
            counts[inside] -= _look_up(*own, queries[inside], candidates[inside])
        candidates[:, fitted.shared :][counts[:, fitted.shared :, 0] == 0] = -1
        is_true = (candidate_results == results[:, None]) & (candidates >= 0)
        slots = np.where(is_true.any(axis=1), is_true.argmax(axis=1), -1)
        return fitted, EditInputs(
            **vars(inputs),
            edits=fitted.edits,
            candidates=candidates,
            counts=counts,
            true_slots=slots,
        )

    def transform(self, tokens: TokenizedTexts, cache: bool = False) -> EditInputs:
        inputs = super().transform(tokens, cache)
        candidates, _, queries = self._candidates(inputs.tokens)
        counts = _look_up(self.keys, self.counts, queries, candidates)
        return EditInputs(**vars(inputs), edits=self.edits, candidates=candidates, counts=counts)

    def _candidates(self, tokens: TokenizedTexts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each position's candidates, their results' hashes, and their counts' keys."""
        slots = self.shared + max(map(len, self.word_edits.values()), default=0)
        table = np.full((len(tokens.unique_tokens), slots), -1)
        results = np.zeros(table.shape, np.uint64)
        for row, word in enumerate(tokens.unique_tokens):
            indices = [*range(self.shared), *self.word_edits.get(word, ())]
            hashes = _result_hashes([self.edits[n] for n in indices], [word] * len(indices))
            _, distinct = np.unique(hashes, return_index=True)  # two edits may give one result
            table[row, distinct] = np.take(indices, distinct)
            results[row, distinct] = hashes[distinct]
        table = table[tokens.token_indices.values]
        results = results[tokens.token_indices.values]
        keys = _context_keys(tokens, _edit_hashes(self.edits)[table], results, results[:, 0])
        return table, results, keys

    def tokenizer_config(self) -> dict[str, Any]:
        return {"edits": self.edits, "shared": self.shared, "word_edits": self.word_edits}

    @property
    def file_names(self) -> list[str]:
        return [*super().file_names, *COUNT_FILES]

    def save(self) -> tuple[dict[str, Any], Files]:
        document, files = super().save()
        return document, {**files, **dict(zip(COUNT_FILES, (self.keys, self.counts), strict=True))}

    @classmethod
    def load(cls, document: dict[str, Any], settings: "TokenizerConfig", read: FileReader) -> Self:
        keys, counts = (read(name, mapped_array) for name in COUNT_FILES)
        return replace(
            super().load(document, settings, read),
            edits=[Edit(*edit) for edit in document["edits"]],
            shared=document["shared"],
            word_edits=document["word_edits"],
            keys=keys,
            counts=counts,
        )

    @staticmethod
    def load_tokenizer(
        document: dict[str, Any], settings: "TokenizerConfig", read: FileReader
    ) -> EditTokenizer:
        return EditTokenizer(settings)


def _choose_candidates(words: list[str], edits: list[Edit]) -> dict[str, Any]:
    """Choose the edits that many words had, and each word's own commonest."""
    counts = Counter(zip(words, edits, strict=True))
    words_with = Counter(edit for _, edit in counts if edit.form and edit != KEEP)
    shared = [edit for edit, n in words_with.most_common(SHARED_EDITS) if n >= MIN_WORDS_SHARING]
    index_of = {edit: index for index, edit in enumerate([KEEP, *shared])}
    word_edits: dict[str, list[int]] = defaultdict(list)
    for (word, edit), _ in counts.most_common():
        if edit != KEEP and edit not in shared and len(word_edits[word]) < WORD_EDITS:
            word_edits[word].append(index_of.setdefault(edit, len(index_of)))
    return {"edits": list(index_of), "shared": 1 + len(shared), "word_edits": dict(word_edits)}


def _context_keys(
    tokens: TokenizedTexts, edits: np.ndarray, results: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """Hash each candidate with its contexts, as (positions, slots, CONTEXTS).

    A result goes with its word, with each bigram, with each neighbour, and alone. An edit goes with
    its word's suffix.
    """
    lengths = tokens.token_indices.lengths
    suffixes = [word[-2:] * (len(word) >= MIN_SUFFIXED_LENGTH) for word in tokens.unique_tokens]
    contexts = [(ngram_hashes(tokens, *span), results) for span in ((0, 0), (-1, 0), (0, 1))]
    contexts += [(_shifted(neighbours, lengths, step), results) for step in (-1, 1)]
    contexts += [
        (0 * neighbours, results),
        (stable_hashes(suffixes)[tokens.token_indices.values], edits),
    ]
    keys = [_mix(_mix(each[:, None], values), n) for n, (each, values) in enumerate(contexts)]
    return np.stack(keys, axis=2)


def _result_hashes(edits: Sequence[Edit], words: Sequence[str]) -> np.ndarray:
    return stable_hashes([edit.apply(f" {word}") for edit, word in zip(edits, words, strict=True)])


def _shifted(values: np.ndarray, lengths: np.ndarray, step: int) -> np.ndarray:
    """Return each position's neighbour, or 0 at the edge of its text."""
    row_ids = np.repeat(np.arange(len(lengths)), lengths)
    padded = np.pad(row_ids, 1, constant_values=-1)
    return np.roll(values, -step) * (padded[1 + step :][: len(values)] == row_ids)


def _mix(first: np.ndarray, second: Any) -> np.ndarray:
    return (first ^ first >> np.uint64(29)) * np.uint64(KEY_MULTIPLIER) + np.asarray(
        second, np.uint64
    )


def _edit_hashes(edits: Sequence[Edit]) -> np.ndarray:
    index_of = {edit: index for index, edit in enumerate(dict.fromkeys(edits))}
    return stable_hashes(list(map(json.dumps, index_of)))[[index_of[edit] for edit in edits]]


def _look_up(
    keys: np.ndarray, counts: np.ndarray, queries: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    result = np.zeros(queries.shape, np.float32)
    indices = search_sorted_keys(keys, queries[candidates >= 0])
    result[candidates >= 0] = np.where(indices >= 0, counts[indices], 0)
    return result
