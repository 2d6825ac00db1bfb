"""Unlabelled texts, students, and exports that need no port."""

import gzip
import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings

import rnn_cli
from rnn_cli.config.schema import DataConfig
from rnn_cli.data.inputs import Inputs
from rnn_cli.export.folder import export_model
from rnn_cli.training.progress import Progress
from tests import toy
from tests.conftest import trained
from tests.reporting.test_outputs import ANY_TEXT, approximately
from tests.toy import load_corpus

ROOT = Path(__file__).parents[2]
SMALL = {
    "training.epochs": 3,
    "model.units": 16,
    "embedding.size": 16,
    "training.learning_rate": 0.03,
}


@pytest.fixture(scope="module", autouse=True)
def few_copies():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rnn_cli.workflows.augmentation.ENOUGH_TEXTS", 1_000)
        yield


@pytest.fixture(scope="module")
def inbox(tmp_path_factory):
    rows = toy.reviews(300, seed=5, classes=toy.TOPICS | {"food": ["好吃", "好"]})
    path = tmp_path_factory.mktemp("inbox") / "inbox.txt.gz"
    path.write_bytes(gzip.compress("".join(f"{text} novelty\n" for text, _ in rows).encode()))
    return path


@pytest.fixture(scope="module")
def student(encoder_run, inbox, tmp_path_factory):
    out = tmp_path_factory.mktemp("student")
    return rnn_cli.distill(encoder_run, unlabelled=inbox, overrides=SMALL, out=out)


def test_unlabelled_texts_feed_the_vocabulary_but_scored_ones_do_not(reviews, inbox, cli):
    splits = load_corpus(DataConfig(source=str(reviews)))
    toy.write_csv(
        Path("more.csv"), [[splits.test.texts[0]], [splits.validation.texts[0].upper()]], ["text"]
    )
    train = ("train", "--data", reviews, "--unlabelled", inbox, "--unlabelled", "more.csv")
    result = cli(*train, "--config", "best", "--set", "training.epochs=1", "--out", "run")
    assert "300 unlabelled texts. Left out: 2 that are validation or test texts" in result.stderr
    assert cli.json("neighbours", "novelty", "--run", "run")
    ignored = cli(*train, "--config", "lstm", "--set", "training.epochs=1")
    assert "makes no use of unlabelled texts" in ignored.stderr


def test_a_student_is_an_ordinary_run_with_its_teachers_rows(student, encoder_run):
    model = rnn_cli.load(student["run"])
    teacher = rnn_cli.load(encoder_run)
    assert (model.featurizer.features, model.task.names) == ((), teacher.task.names)
    assert rnn_cli.compare(encoder_run, student["run"])["same_data"]
    assert student["teacher"] == teacher.run.metrics["test"]
    assert student["test"]["accuracy"] > 0.9
    assert student["pretrained"] == teacher.run.pretrained
    assert student["costs"]["student"]["bytes"] < student["costs"]["teacher"]["bytes"]


def test_validation_rows_that_the_teacher_learnt_do_not_make_a_student_surer(student):
    """Those rows are all right, so calibrating on them would lower the loss."""
    assert student["validation"]["accuracy"] > 0.9
    assert student["validation"]["loss"] >= student["history"][-1]["val_loss"] - 1e-4


@pytest.mark.parametrize(("teacher", "kept"), [("lstm_run", 1), ("short_text_run", 3)])
def test_only_rows_that_the_teacher_never_learnt_choose_the_epoch(
    teacher, kept, request, monkeypatch
):
    run = request.getfixturevalue(teacher)
    falling = iter([0.9, 0.8, 0.7])
    monkeypatch.setattr(
        "rnn_cli.training.trainer.Trainer._validation_scores",
        lambda *_: (
            dict.fromkeys(["val_accuracy", "val_micro_f1"], next(falling, 0)) | {"val_loss": 1}
        ),
    )
    assert rnn_cli.distill(run, overrides=SMALL, out="run")["best_epoch"] == kept


def test_a_student_resumes_to_the_same_predictions(student, encoder_run, inbox):
    class Stop(Progress):
        def on_epoch_end(self, epoch, epochs):
            raise KeyboardInterrupt

    shutil.copy(inbox, "inbox.txt.gz")
    with pytest.raises(KeyboardInterrupt):
        rnn_cli.distill(
            encoder_run, unlabelled="inbox.txt.gz", overrides=SMALL, out="run", _progress=Stop()
        )
    Path("inbox.txt.gz").write_bytes(gzip.compress(b"another text"))
    with pytest.raises(rnn_cli.RnnError, match="has changed"):
        rnn_cli.train(resume="run")
    shutil.copy(inbox, "inbox.txt.gz")
    assert rnn_cli.train(resume="run")["test"] == student["test"]


@pytest.mark.parametrize("teacher", ["lstm_run", "short_text_run"])
def test_any_task_teaches_without_unlabelled_text(teacher, request, cli):
    flags = [f"--set={key}={value}" for key, value in SMALL.items()]
    result = cli("distill", "--run", request.getfixturevalue(teacher), *flags, "--out", "run")
    assert "only the training texts and altered copies" in result.stdout
    assert "Texts a second" in result.stdout
    assert rnn_cli.load("run").run.metrics["test"]["micro_f1"] > 0.8


@pytest.fixture(scope="module")
def exports(student, encoder_run, tmp_path_factory):
    data = toy.write_topics(tmp_path_factory.mktemp("data") / "topics.jsonl")
    tokenizer = {"level": "piece", "strip_html": True, "truncating": "post", "max_length": 7}
    with_everything = trained(tmp_path_factory, "short_text", data, tokenizer=tokenizer)
    found = []
    for run in (student["run"], encoder_run, with_everything):
        export_model(model := rnn_cli.load(run), out := tmp_path_factory.mktemp("export"), 0.6)
        found.append((model, runpy.run_path(out / "predict.py")["Model"](out), out))
    return found


@settings(max_examples=150)
@given(ANY_TEXT)
def test_the_one_graph_is_the_product_on_any_text(exports, text):
    for model, script, _ in exports:
        (ours,) = model.predict([text], min_confidence=0.6)
        assert script.predict(text) == approximately(ours, 2e-3)


def test_the_one_graph_takes_padded_batches_and_long_texts(exports):
    texts = ["visa", "", "the loan of a fee " * 30, "好吃 story about winter"]
    for model, script, _ in exports:
        ids = [script.model.tokenizer.encode(text).ids for text in texts]
        batch = np.array([row + [-1] * (len(ids[2]) - len(row)) for row in ids])
        found = script.model.graph.run(None, {"input_ids": batch})[0]
        assert found == pytest.approx(
            model.predict_decoded(Inputs.from_texts(texts)).probabilities, abs=0.02
        )


def test_a_students_vectors_are_stored_in_8_bits(exports):
    model, _, folder = exports[0]
    tensors = onnx.load(folder / "model.onnx").graph.initializer
    shape = [model.featurizer.sizes.words, 16]
    assert [each.data_type for each in tensors if each.dims == shape] == [onnx.TensorProto.INT8]


def test_the_documented_node_script_is_the_product(exports):
    (script,) = re.findall(r"```js\n(.*?)```", (ROOT / "docs/shipping.md").read_text("utf-8"), re.S)
    texts = [
        "My VISA charges, it's ＧＲＥＡＴ!",
        "味道很好吃，ok",
        "",
        "zebra 👍 café",
        "the loan " * 40,
    ]
    for model, _, folder in exports:
        lines = toy.in_node(script, folder, *texts).splitlines()
        for line, ours in zip(lines, model.predict(texts, min_confidence=0.6), strict=True):
            assert json.loads(line) == approximately(ours, 1e-4)


def test_a_teacher_needs_no_config(lstm_run, reviews, cli):
    cli("train", "--data", reviews, f"--set=training.teacher={lstm_run}", "--set=training.epochs=1")
    assert rnn_cli.load().run.config.tokenizer.level == "piece"
