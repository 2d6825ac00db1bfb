from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnn_cli import RnnError
from rnn_cli.config.loading import bundled_configs, config_to_yaml, load_config, parse_overrides
from rnn_cli.config.model_spec import HeadSpec, InputSizes, build_model_spec
from rnn_cli.config.schema import KEYS
from rnn_cli.tasks import settings_without_effect


def load(text, *assignments, encoding="utf-8"):
    Path("mine.yaml").write_bytes(text.encode(encoding))
    return load_config("mine.yaml", parse_overrides(assignments))


@pytest.mark.parametrize(
    ("key", "written", "meant"),
    [
        ("training.learning_rate", "1e-3", 0.001),
        ("tokenizer.num_words", "1e4", 10_000),
        ("tokenizer.num_words", "10_000", 10_000),
        ("model.cell", "SimpleRNN", "simple_rnn"),
        ("model.cell", "LSTM", "lstm"),
        ("model.units", "32", [32]),
        ("model.bidirectional", "yes", True),
        ("tokenizer.lowercase", "no", False),
        ("tokenizer.oov_token", "no", "no"),
        ("tokenizer.oov_token", '"null"', "null"),
        ("tokenizer.oov_token", "null", None),
        ("tokenizer.ngram_range", "2", [2, 2]),
        ("data.label", "01", "01"),
        ("training.epochs", "auto", "auto"),
    ],
)
def test_a_value_means_the_same_in_a_file_and_after_set(key, written, meant):
    section, name = key.split(".")
    assert load(f"{section}:\n  {name}: {written}").flat()[key] == meant
    assert load("", f"{key}={written}").flat()[key] == meant


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model: {unit: 3}", "unknown key 'model.unit'. Did you mean 'model.units'"),
        ("modle: {units: 3}", "Did you mean 'model'"),
        ("model: {epochs: 3}", "Did you mean 'training.epochs'"),
        ("model: {hidden_size: 3}", "Did you mean 'model.units'"),
        ("model: {num_layers: 2}", r"Did you mean 'model.units'.*\[64, 32\]. for two layers"),
        ("embedding: {output_dim: 3}", "Did you mean 'embedding.size'"),
        ("embedding: {vocab_size: 3}", "Did you mean 'tokenizer.num_words'"),
        ("maxlen: 3", "Did you mean 'tokenizer.max_length'"),
        ("training: {lr: 0.1}", "Did you mean 'training.learning_rate'"),
        ("model:\n  cell:gru", "line 2: 'cell:' has no space after the colon"),
        ("model:\n  cell:gru\n  units: 8", "line 2: 'cell:' has no space"),
        ("# cell:gru\nmodel: {units: 8, cell:gru}", "line 2: 'cell:' has no space"),
        ("model:\n  units: 8\n  cell：gru", "line 3: 'cell：' has a full-width colon"),
        ("model：\n  cell: gru", "line 1: 'model：' has a full-width colon"),
        ("model: {conv: [{filter: 3}]}", "model.conv.filter'. Did you mean 'filters'"),
        ("model: {conv: [{filters: 0}]}", "model.conv.filters: found '0'"),
        ("model: {cell: lsmt}", "model.cell: found 'lsmt'.*Did you mean 'lstm'"),
        ("model:\n  units: 1\n  units: 2", "line 3: 'model.units' is repeated"),
        ("model: {units: 1}\nmodel.units: 2", "'model.units' is repeated"),
        ("model: lstm", "'model' is a section"),
        ("model:\n\tunits: 1", "line 2.*not tabs"),
        ("training: {learning_rate: nan}", "training.learning_rate"),
        ("training: {epochs: 0}", "training.epochs: found '0'"),
        ("tokenizer: {level: ngram}", "tokenizer.ngram_range"),
        ("tokenizer: {ngram_range: [3, 1]}", "smaller number first"),
        ("tokenizer: {index: hash}", "needs tokenizer.num_words"),
        ("features: {evidence: 2}", "oov_token"),
        ("data: {encoding: klingon}", "data.encoding"),
        ("extends: lstn.yaml", "Did you mean 'lstm.yaml'"),
        ("extends: mine.yaml", "cycle"),
        ("search: {model.units: 3}", "list of choices"),
        ("model: !!python/object/apply:os.getcwd []", "is a section"),
        pytest.param("a: " + "[" * 40_000, "nested deeper", id="deep"),
        pytest.param("a: &a [*a]", "nested deeper", id="self-alias"),
        pytest.param("# " + "x" * 100_000, "limit of 100,000 bytes", id="large"),
        pytest.param(
            "a0: &a0 [x]\n" + "\n".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]" for n in range(9)),
            "counting aliases",
            id="aliases",
        ),
    ],
)
def test_a_mistake_names_the_file_and_the_remedy(text, expected):
    with pytest.raises(RnnError, match=expected) as error:
        load(text)
    assert "mine.yaml" in str(error.value)


def test_extends_merges_key_by_key_and_finds_files_beside_itself(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/rows.csv").touch()
    (tmp_path / "sub/lstm.yaml").write_text("extends: lstm.yaml\ndata: {source: rows.csv}")
    (tmp_path / "sub/child.yaml").write_text("extends: lstm.yaml\nmodel: {units: [4, 5]}")
    config = load_config("sub/child.yaml", {"model": {"cell": "gru"}})
    assert (config.model.units, config.model.cell) == ((4, 5), "gru")
    assert config.tokenizer.num_words == 10_000
    assert Path(config.data.source) == tmp_path / "sub/rows.csv"


def test_an_error_names_the_file_that_holds_the_value():
    Path("base.yaml").write_text("model: {dropout: 2}")
    with pytest.raises(RnnError, match=r"^base\.yaml: model\.dropout"):
        load("extends: base.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_any_encoding_and_line_end(encoding):
    config = load(
        "# 外卖评论的分类，很快，好吃，味道足\r\ndata:\r\n  text: 评论内容\r\n", encoding=encoding
    )
    assert config.data.text == "评论内容"


@pytest.mark.parametrize("name", bundled_configs())
def test_a_bundled_config_is_clean_and_survives_printing(name):
    needed = {
        "tagging.yaml": {"data.task": "tagging"},
        "language_model.yaml": {"data.source": __file__},
        "text_to_text.yaml": {"data.source": __file__},
        "text_edits.yaml": {"data.source": __file__},
    }
    config = load_config(name, needed.get(name, {}))
    assert list(settings_without_effect(config)) == []
    assert load(config_to_yaml(config)) == config


def test_a_setting_without_effect_gets_a_notice():
    assert list(map(str, settings_without_effect(load("model: {merge_mode: sum}")))) == [
        "model.merge_mode has no effect: model.bidirectional is false."
    ]


def test_python_may_give_a_path_for_a_file():
    assert load_config(None, {"data.source": Path("rows.csv")}).data.source == "rows.csv"


def test_a_huge_model_is_refused():
    with pytest.raises(RnnError, match="the limit is 200,000,000"):
        build_model_spec(
            load("model: {units: [4096, 4096], bidirectional: true}"), InputSizes(100), HeadSpec(1)
        )


FRAGMENTS = [
    *KEYS,
    "extends",
    "search",
    "model",
    ": ",
    "\n",
    "  ",
    "- ",
    *"[]{},&*!1a\"'?|\0",
    "1e999",
]


def assert_a_config_or_an_error_that_says_where(text, *overrides):
    try:
        config = load(text, *overrides)
    except RnnError as error:
        assert str(error).startswith("--set") if overrides else ".yaml" in str(error)
    else:
        assert load_config(config) == config


@settings(max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_is_a_config_or_a_clear_error(text):
    assert_a_config_or_an_error_that_says_where(text)


@settings(max_examples=400)
@given(
    st.sampled_from([*KEYS, "search", "model"]), st.lists(st.sampled_from(FRAGMENTS), max_size=5)
)
def test_any_override_is_a_config_or_a_clear_error(key, fragments):
    assert_a_config_or_an_error_that_says_where("", f"{key}={''.join(fragments)}")
