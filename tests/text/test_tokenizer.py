import string
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnn_cli.config.schema import Config, FeaturesConfig, TokenizerConfig
from rnn_cli.data.inputs import Inputs
from rnn_cli.features.base import FeatureContext
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.subwords import Subwords
from rnn_cli.text.batching import bucket_by_length
from rnn_cli.text.tokenizer import RegexTokenizer
from rnn_cli.text.tokens import from_token_lists
from rnn_cli.text.vocabulary import Vocabulary

ENGLISH = st.text(string.ascii_letters[::9] + "1" + string.punctuation + " " * 20 + "\t\n")


def fitted(texts, for_training=False, subwords=None, **settings):
    settings = TokenizerConfig(**settings)
    tokens = from_token_lists(map(RegexTokenizer(settings), texts))
    features = FeaturesConfig(subwords=subwords)
    counts = tokens.counts()
    featurizer = Featurizer(
        RegexTokenizer(settings), Vocabulary.fit(settings, counts, for_training)
    )
    return featurizer.with_features(
        [Subwords], FeatureContext(Config(features=features), tokens, 0, 0)
    )


@given(st.lists(ENGLISH, max_size=6), ENGLISH, st.none() | st.integers(3, 9), st.booleans())
def test_agrees_with_the_classic_keras_tokenizer(texts, new_text, num_words, oov):
    import tensorflow as tf

    oov_token = "<unk>" if oov else None
    classic = tf.keras.preprocessing.text.Tokenizer(num_words=num_words, oov_token=oov_token)
    classic.fit_on_texts(texts)
    ours = fitted(texts, num_words=num_words, oov_token=oov_token)
    texts = [*texts, new_text]
    assert ours.encode(Inputs.from_texts(texts)).ids.tolist() == classic.texts_to_sequences(texts)


@pytest.mark.parametrize(
    ("settings", "text", "tokens"),
    [
        ({}, "我喜欢Keras，真的！", ["我", "喜欢", "keras", "真的"]),
        ({"chinese": "characters"}, "好吃ok", ["好", "吃", "ok"]),
        ({}, "ＡＢＣ Cafe\u0301 don’t so\u00adft", ["abc", "café", "don't", "soft"]),
        ({}, "नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ({}, "£5 good👍", ["£", "5", "good", "👍"]),
        ({"lowercase": False, "punctuation": "keep"}, "Hi, you!", ["Hi", ",", "you", "!"]),
        ({"strip_html": True}, "a<br />b &amp; 1 < 2", ["a", "b", "1", "2"]),
        ({"level": "char"}, "A  b!", ["a", " ", "b"]),
        ({"ngram_range": (1, 2)}, "a b c", ["a", "a b", "b", "b c", "c"]),
        ({"level": "char", "ngram_range": (2, 3)}, "abc", ["ab", "abc", "bc"]),
    ],
)
def test_splitting(settings, text, tokens):
    assert RegexTokenizer(TokenizerConfig(**settings))(text) == tokens


@given(st.text(st.characters(max_codepoint=127)), st.sampled_from(["drop", "keep"]))
def test_the_ascii_shortcut_changes_nothing(text, punctuation):
    split = RegexTokenizer(TokenizerConfig(punctuation=punctuation))
    assert split(f"{text} é") == [*split(text), "é"]


@given(
    st.lists(st.text(st.characters(exclude_categories=[])), min_size=1, max_size=4),
    st.sampled_from(["word", "char"]),
    st.sampled_from(["frequency", "hash"]),
)
def test_any_text_gives_a_batch_with_a_token_in_each_row(texts, level, index):
    featurizer = fitted(texts, level=level, index=index, num_words=6, max_length=5, strip_html=True)
    batch = featurizer.encode(Inputs.from_texts(texts)).batch(np.arange(len(texts)))
    assert batch[:, 0].all()
    assert batch.max() < featurizer.vocabulary.table_rows
    assert batch.shape[1] <= 5


@pytest.mark.parametrize(("side", "ids"), [("pre", [2, 3]), ("post", [1, 2])])
def test_unknown_words_go_before_the_cut(side, ids):
    featurizer = fitted(["a b c"], max_length=2, truncating=side)
    assert featurizer.encode(Inputs.from_texts(["", "x a b y c z", "x"])).ids.tolist() == [
        [],
        ids,
        [],
    ]


def test_hashing_is_blake2b_and_so_the_same_in_every_process():
    import hashlib

    expected = int.from_bytes(hashlib.blake2b(b"cat", digest_size=8).digest(), "little") % 999 + 1
    assert fitted([], index="hash", num_words=1000).encode(
        Inputs.from_texts(["cat"])
    ).ids.tolist() == [[expected]]


def test_in_sorted_data_unknown_does_not_come_to_mean_the_last_class():
    texts = [" ".join(f"{name}{n}" for n in range(100)) for name in ("neg", "pos")]
    featurizer = fitted(texts, for_training=True, num_words=102, oov_token="?")
    assert [ids.count(1) for ids in featurizer.encode(Inputs.from_texts(texts)).ids.tolist()] == [
        50,
        50,
    ]


def test_a_typo_shares_subwords_with_its_word():
    featurizer = fitted(["transfer money"], subwords=(3, 5), oov_token="?")
    word, typo, other = featurizer.encode(Inputs.from_texts(["transfer transfre money"])).batch(
        np.arange(1)
    )[0]
    assert typo[0] == 1
    assert {*typo[1:]} - {0} < {*word[1:]}
    assert len({*typo[1:]} - {0}) == 12  # <tr tra ran ans nsf, and so on
    assert {*typo[1:]} & {*other[1:]} == {0}


PARTS = [
    "a",
    "Σ",
    "İ",
    "好吃",
    " ",
    "  ",
    "\n",
    "<b>",
    "<a ",
    ">",
    "&lt;",
    "&#",
    "65;",
    "’",
    "\u0301",
]


@given(
    st.lists(
        st.lists(st.sampled_from([*PARTS, "\ud800", "👍🏽", "\u200d"])).map("".join), min_size=1
    ),
    st.sampled_from(["keep", "drop"]),
    st.booleans(),
)
def test_splitting_in_bulk_gives_the_same_ids(texts, punctuation, strip_html):
    split = RegexTokenizer(TokenizerConfig(punctuation=punctuation, strip_html=strip_html))
    with (
        patch("rnn_cli.text.tokenizer.MIN_CHARACTERS_FOR_ARROW", 0),
        patch("rnn_cli.text.whitespace_split.TEXTS_IN_A_PART", 2),
        patch("rnn_cli.text.tokenizer.TEXTS_PER_CHUNK", 3),
    ):
        bulk = split.tokenize_batch(texts)
        one_by_one = from_token_lists(map(split, texts))
    assert (bulk.unique_tokens, bulk.token_indices.tolist()) == (
        one_by_one.unique_tokens,
        one_by_one.token_indices.tolist(),
    )


SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("เก้าอี้ดีมาก", ["เก้า", "อี้", "ดี", "มา", "ก"]),
        ("ສະບາຍດີ", ["ສະ", "ບາ", "ຍ", "ດີ"]),
        ("ខ្មែរ", ["ខ្មែ", "រ"]),
        ("မြန်မာ", ["မြ", "န်", "မာ"]),
        ("このコーヒーはok", ["こ", "の", "コーヒー", "は", "ok"]),
        ("İyi iyi", ["iyi", "iyi"]),
        ("🇳🇴🇴🇲👍🏽a👨‍👩‍👧❤️", ["🇳🇴", "🇴🇲", "👍🏽", "a", "👨‍👩‍👧", "❤"]),
        (f"{SCOTLAND}🏳️‍🌈 jo\u200din\U000e0067ed", [SCOTLAND, "🏳\u200d🌈", "joined"]),
    ],
)
def test_scripts_without_spaces_and_emoji(text, tokens):
    assert RegexTokenizer(TokenizerConfig())(text) == tokens


def test_endless_numbers_and_marks_are_cut_short():
    split = RegexTokenizer(TokenizerConfig(strip_html=True))
    assert split(f"a &#{'9' * 5000}; &#{'0' * 5000}98;") == ["a", "\ufffd", "b"]
    assert len(split("x" + "\u0301\u0316" * 50_000)[0]) == 31


def test_batches_are_of_like_length_shuffled_and_complete():
    lengths = np.random.default_rng(0).integers(1, 600, 5000)
    first, second = (bucket_by_length(lengths, 64, np.random.default_rng(n)) for n in (1, 2))
    assert sorted(np.concatenate(first)) == list(range(5000))
    longest = [lengths[rows].max() for rows in first]
    assert longest != sorted(longest)
    assert {frozenset(rows) for rows in first} != {frozenset(rows) for rows in second}
    assert sum(len(rows) * lengths[rows].max() for rows in first) < 1.1 * lengths.sum()


def test_one_enormous_text_does_not_blow_up_its_batch():
    lengths = np.array([5] * 100 + [100_000])
    assert [len(rows) for rows in bucket_by_length(lengths, 128)] == [100, 1]
