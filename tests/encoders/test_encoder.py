import json
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import rnn_cli
from rnn_cli import RnnError
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.encoders import cache, choice, reading
from rnn_cli.encoders.opening import open_encoder
from rnn_cli.encoders.reading import read_vectors
from rnn_cli.tasks import TASK_FACTORIES
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.text.ragged import Ragged
from tests import toy, toy_bert
from tests.conftest import trained

TEXTS = [[5, 9, 30], [7], [], [11, 6, 30], list(range(4, 41))]
IDS = Ragged(np.concatenate(TEXTS).astype(int), np.array(list(map(len, TEXTS))))


def encoder_in(folder, quantised=True):
    return open_encoder(choice.encoder_files(str(folder), [], {}), None, quantised)


@pytest.mark.parametrize(
    ("old_names", "quantised", "within"), [(False, False, 3e-3), (True, True, 0.1)]
)
def test_the_vectors_are_berts_also_in_windows(old_names, quantised, within, tmp_path):
    found = read_vectors(encoder_in(toy_bert.save(tmp_path, old_names), quantised), IDS, False)
    for row, ids in enumerate(TEXTS):
        windows = [toy_bert.vectors(ids[at : at + 16]) for at in range(0, len(ids) or 1, 16)]
        assert found.of_text(row) == pytest.approx(np.vstack(windows), abs=within)


def test_a_texts_vectors_do_not_depend_on_its_neighbours(bert):
    model = encoder_in(bert)
    assert np.array_equal(
        *(read_vectors(model, ids, False).of_text(0) for ids in (IDS, IDS.take(np.arange(1))))
    )


def test_the_real_encoder_agrees_with_its_published_onnx_graph(monkeypatch):
    from huggingface_hub import hf_hub_download

    monkeypatch.delenv("RNN_OFFLINE")
    try:
        files = choice.encoder_files(choice.SMALL_ENGLISH.name, [], {})
        text = "My café card hasn't arrived!"
    except RnnError as error:
        pytest.skip(str(error))
    exact = open_encoder(files, quantised=False)
    ids = exact.pieces.token_ids(exact.pieces.tokenize_batch([text]))
    marked = np.array([[101, *ids.values, 102]])
    oracle = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )
    inputs = {"input_ids": marked, "attention_mask": marked * 0 + 1, "token_type_ids": marked * 0}
    expected = oracle.run(None, inputs)[0][0, 1:-1]
    assert read_vectors(exact, ids, False).of_text(0) == pytest.approx(expected, abs=5e-3)
    mean = read_vectors(open_encoder(files), ids, False).means[0]
    assert mean @ expected.sum(axis=0) / np.linalg.norm(expected.sum(axis=0)) > 0.99


@pytest.fixture
def reads(monkeypatch, tmp_path):
    """The number of texts that each call puts through the encoder."""
    counts = []
    read = reading._encode
    monkeypatch.setenv("RNN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(
        reading,
        "_encode",
        lambda self, texts: counts.append(len(texts)) or read(self, texts),
    )
    return counts


def test_each_text_is_read_once_and_a_damaged_cache_only_costs_time(bert, reads):
    model = encoder_in(bert)
    file = Path("cache/vectors.sqlite")
    expected = read_vectors(model, IDS, True).means
    for damage in ("none", "a value", "the file"):
        if damage == "a value":
            with sqlite3.connect(file) as database:
                database.execute(
                    "UPDATE vectors SET value = zeroblob(length(value)) WHERE rowid = 1"
                )
            database.close()
        elif damage == "the file":
            file.write_bytes(b"junk" * 5000)
        assert np.array_equal(read_vectors(model, IDS, True).means, expected)
    assert reads == [4, 0, 1, 4]


def test_any_flipped_bit_in_the_caches_schema_is_mended_once(bert, reads, caplog):
    model = encoder_in(bert)
    expected = read_vectors(model, IDS, True).means
    file = Path("cache/vectors.sqlite")
    whole = file.read_bytes()
    start = whole.index(b"tablevectors")
    for place in range(start - 60, start + 90, 3):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << place % 8
        file.write_bytes(damaged)
        assert np.array_equal(read_vectors(model, IDS, True).means, expected)
        caplog.clear()
        assert np.array_equal(read_vectors(model, IDS, True).means, expected)
        assert (reads[-1], caplog.text) == (0, "")


def test_the_cache_and_the_memory_are_bounded(bert, reads, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    monkeypatch.setattr(cache, "BYTES_IN_MEMORY", 10_000)
    ids = Ragged(np.random.default_rng(0).integers(4, 60, 30_000), np.full(3_000, 10))
    found = read_vectors(encoder_in(bert), ids, True)
    assert sum(map(len, found.cache._memory.values())) <= 10_000
    assert np.array_equal(pickle.loads(pickle.dumps(found)).means, found.means)
    assert reads == [3_000]  # a command keeps what it needs, past the limit too
    del found
    read_vectors(encoder_in(bert), IDS, True)
    with closing(sqlite3.connect("cache/vectors.sqlite")) as database:
        assert database.execute("SELECT sum(length(value)) FROM vectors").fetchone()[0] < 200_000


def test_a_long_job_says_so_first(bert, reads, monkeypatch, caplog):
    monkeypatch.setattr(reading, "LONG_JOB_SECONDS", 0)
    read_vectors(encoder_in(bert), IDS, True)
    assert "Encoding 4 texts will take about" in caplog.text


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (
            "Why has my card not arrived at the café yet, after two long weeks of waiting "
            "for it to come?",
            "English",
        ),
        ("Meine Karte ist noch nicht angekommen, was kann ich tun?", None),
        ("Mi tarjeta no ha llegado", None),
        ("送餐太慢了 ok", "Chinese"),
        ("カードが届きません。再発行をお願いします", None),
    ],
)
def test_the_language_chooses_the_encoder(text, language):
    assert choice.language_of([text] * 3) == language


@pytest.mark.parametrize(
    ("size", "text", "task", "expected"),
    [
        ("auto", "今天天气很好", "classification", "multilingual-MiniLM"),
        ("auto", "今天天气很好", "tagging", "bert-base-chinese"),
        ("auto", "fly to the sea", "tagging", "all-MiniLM"),
        ("auto_large", "fly to the sea", "tagging", "roberta-base"),
    ],
)
def test_tags_may_get_another_encoder_than_classes(size, text, task, expected, monkeypatch):
    monkeypatch.setattr(choice, "ModelFiles", lambda name, key: name)
    monkeypatch.setattr(choice, "family_of", lambda files: None)
    assert expected in choice.encoder_files(size, [text], TASK_FACTORIES[task].encoders(None))


@pytest.mark.parametrize(
    ("is_sentence_model", "is_paired", "rows", "layer"),
    [(True, True, 100, 2), (True, False, 5, 2), (True, False, 100, 1), (False, True, 5, 1)],
)
def test_the_last_layer_is_read_only_where_it_serves(
    is_sentence_model, is_paired, rows, layer, tmp_path
):
    folder = toy_bert.save(tmp_path)
    if is_sentence_model:
        (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 16}')
    row = {"text": "a film", "pair": "a story"} if is_paired else {"text": "a film"}
    examples = Examples.from_inputs(Inputs.from_rows([row] * rows), Classes([("good",)] * rows))
    assert choice.automatic_layer(choice.encoder_files(str(folder), [], {}), examples) == layer


def test_another_architecture_and_pickled_weights_are_refused(tmp_path):
    with pytest.raises(RnnError, match="model_type 'gpt2'"):
        encoder_in(toy_bert.save(tmp_path, model_type="gpt2"))
    (toy_bert.save(tmp_path) / "model.safetensors").rename("pytorch_model.bin")
    with pytest.raises(RnnError, match="Pickled weights"):
        encoder_in(tmp_path)


def test_every_command_works_on_a_moved_run_without_the_encoders_folder(encoder_run, cli):
    run = Path(shutil.copytree(encoder_run, "moved"))
    assert len(json.loads((run / "tokenizer.json").read_text("utf-8"))["encoder"]["revision"]) == 40
    scores = cli.json("evaluate", "--run", run, "--baseline")
    assert scores["accuracy"] > 0.95
    assert scores["pretrained"]
    assert scores["encoder_baseline"]["accuracy"] > 0.7
    prediction = cli.json("predict", "--run", run, "--text", "the Mortgage story", "--explain")
    assert max(prediction["explanation"], key=lambda word: word["weight"])["token"] == "Mortgage"
    Path("a.txt").write_text("visas 好吃", "utf-8")
    assert cli.json("tokenize", "a.txt", "--run", run, "--output", "tokens") == [
        ["visa", "##s", "好", "吃"]
    ]
    assert np.shape(cli.json("tokenize", "a.txt", "--run", run, "--output", "embedding")) == (
        1,
        4,
        64,
    )
    assert cli.json("neighbours", "visa", "--run", run)

    model = pickle.loads(pickle.dumps(rnn_cli.load(run)))
    texts = ["a visa fee", "", "loan " * 50]
    expected = [list(each["probabilities"].values()) for each in model.predict(texts)]
    assert model.keras_model()(model.encode(texts)).numpy() == pytest.approx(
        np.array(expected), abs=1e-4
    )


@pytest.mark.slow
def test_multi_label_data_and_a_search_on_an_encoder(bert, tmp_path_factory, cli):
    data = toy.write_topics(Path("rows.jsonl"))
    settings = {"features.encoder": str(bert)}
    run = trained(tmp_path_factory, "pretrained", data, **settings)
    assert rnn_cli.load(run).predict(["a visa fee story"])[0]["labels"] == ["card", "fee"]
    search = ("tune", "--config", run / "config.yaml", "--trials", 1, "--set", "training.epochs=1")
    assert cli.json(*search)["pretrained"] == str(bert)


def test_without_a_config_nothing_is_downloaded_but_the_gain_is_named(reviews, caplog):
    from rnn_cli.workflows.configuring import Sources, request_from_sources, suggest_an_encoder

    request = request_from_sources(None, Sources(reviews), {})
    assert request.encoder is None
    suggest_an_encoder(request.splits)
    assert "--config pretrained.yaml would likely gain" in caplog.text


def test_no_weight_is_wide_enough_to_overflow(bert):
    """Without VNNI, x86 adds two products of a byte and a weight in a signed 16-bit number."""
    graph = onnx.load_from_string(encoder_in(bert).model.graph).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type == "MatMulIntegerToFloat"]
    weights = [onnx.numpy_helper.to_array(constants[node.input[1]]) for node in products]
    assert 2 * 255 * max(int(np.abs(each).max()) for each in weights) < 2**15
