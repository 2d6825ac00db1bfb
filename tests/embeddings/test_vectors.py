import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from rnn_cli import RnnError
from rnn_cli.config.schema import EmbeddingConfig, TokenizerConfig
from rnn_cli.embeddings.starting import initial_embeddings
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.text.tokenizer import RegexTokenizer
from rnn_cli.text.tokens import from_token_lists
from rnn_cli.text.vocabulary import Vocabulary


def vectors(texts=("cat dog cats bird",), **embedding):
    tokens = from_token_lists(map(str.split, texts))
    settings = TokenizerConfig()
    featurizer = Featurizer(
        RegexTokenizer(settings), Vocabulary.fit(settings, tokens.counts(), True)
    )
    table = initial_embeddings(EmbeddingConfig(**embedding), featurizer, tokens, 0)
    return {word: table[number] for word, number in featurizer.vocabulary.ids.items()}


@pytest.mark.parametrize("header", ["", "4 2\n", "\ufeff"])
def test_glove_and_word2vec_files(header, caplog):
    Path("v.txt").write_text(f"{header}Cat 9 9 \ncat 1 2 \r\n. . . 5 5\nDog 3 4\n", "utf-8")
    found = vectors(kind="pretrained", path="v.txt")
    assert (found["cat"].tolist(), found["dog"].tolist()) == ([1, 2], [3, 4])
    assert found["bird"].any()
    assert "covers 2 of 4 tokens (50.0%)" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat 1 2\ndog 1\n", "line 2"),
        ("cat 1 nan\n", "line 1"),
        ("猫 1 2\n", "has none"),
        ("", "has none"),
    ],
)
def test_a_bad_vector_file(content, message):
    Path("v.txt").write_text(content, "utf-8")
    with pytest.raises(RnnError, match=message):
        vectors(kind="pretrained", path="v.txt")


def test_words_in_like_company_get_like_vectors():
    texts = ["my cat eats fish", "my dog eats fish", "the bus leaves town", "the car leaves town"]
    found = vectors(texts * 5, kind="cooccurrence", size=6)
    assert (
        found["cat"] @ found["dog"]
        > 0.9 * found["cat"] @ found["cat"]
        > found["cat"] @ found["bus"]
    )


def test_a_hugging_face_folder_gives_the_mean_of_each_words_pieces(tmp_path, caplog):
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, pre_tokenizers

    pieces = {"[UNK]": 0, "cat": 1, "dog": 2, "##s": 3}
    tokenizer = Tokenizer(models.WordPiece(pieces, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    table = np.array([[9, 9, 9], [0, 0, 0.001], [6, 0, 0], [0, 4, 0]], np.float32)
    save_file({"embeddings.word_embeddings.weight": table}, tmp_path / "model.safetensors")

    found = vectors(kind="huggingface", path=str(tmp_path), size=2)
    to_dog, to_cats = (np.linalg.norm(found["cat"] - found[word]) for word in ("dog", "cats"))
    assert to_dog / to_cats == pytest.approx(6 / 2, rel=1e-3)
    assert "covers 3 of 4" in caplog.text


def test_offline_a_model_that_is_not_cached_is_a_clear_error():
    with pytest.raises(RnnError, match="RNN_OFFLINE or HF_HUB_OFFLINE is set"):
        vectors(kind="huggingface", path="nobody/nothing")


@pytest.mark.parametrize(("name", "pack"), [("v.vec.gz", gzip.compress), ("v.xz", lzma.compress)])
def test_a_compressed_file_with_a_word_cut_inside_a_character(name, pack):
    Path(name).write_bytes(pack(b"caf\xc3 7 7\ncat 1 2\n"))
    assert vectors(kind="pretrained", path=name)["cat"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "name", ["embeddings", "embedding.weight", "model.embeddings.tok_embeddings.weight"]
)
def test_sharded_weights_under_other_names_and_a_bare_space_piece(name, tmp_path, caplog):
    from safetensors.numpy import save_file

    pieces = [["<unk>", 0], ["▁", -1], ["▁cat", -1], ["▁dog", -1], ["cats", -0.1]]
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": pieces},
    }
    Path("tokenizer.json").write_text(json.dumps(tokenizer))
    table = np.array([[9, 9], [50, 50], [0, 0.001], [6, 0], [0, 2]], np.float32)
    save_file({"other": table * 0}, "a.safetensors")
    save_file({name: table}, "b.safetensors")
    shards = {"weight_map": {"other": "a.safetensors", name: "b.safetensors"}}
    Path("model.safetensors.index.json").write_text(json.dumps(shards))

    found = vectors(kind="huggingface", path=str(tmp_path), size=2)
    to_dog, to_cats = (np.linalg.norm(found["cat"] - found[word]) for word in ("dog", "cats"))
    assert to_dog / to_cats == pytest.approx(6 / 2, rel=1e-3)
    assert "covers 3 of 4" in caplog.text  # "bird" is a bare space and unknown letters
