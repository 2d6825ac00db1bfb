"""The Python interface: data in memory, Keras callbacks, pickles and scikit-learn."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import datasets
import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

import rnn_cli
from rnn_cli import RnnClassifier, RnnError
from rnn_cli.config.schema import DataConfig
from tests import toy

FRAME = pd.DataFrame(toy.reviews(), columns=["review", "label"])
TEXTS = list(FRAME["review"])
LABELS = list(FRAME["label"])
HUB = datasets.Dataset.from_pandas(FRAME).class_encode_column("label")


@pytest.mark.parametrize(
    "data",
    [
        FRAME.set_index(FRAME.index[::-1]).astype({"label": "category"}),
        pd.concat([FRAME, pd.DataFrame({"review": ["unlabelled"]})]).convert_dtypes(),
        FRAME.to_dict("records"),
        (TEXTS, LABELS),
        [np.array(TEXTS), FRAME["label"]],
        HUB,
        HUB.add_item({"review": "unlabelled", "label": -1}),
        datasets.DatasetDict(train=HUB, test=HUB.select([0])),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_form_of_data_gives_the_same_rows(data):
    rows = toy.read_source(data, DataConfig()).train
    assert (rows.texts, rows.target.labels) == (TEXTS, [(label,) for label in LABELS])


@pytest.mark.parametrize("data", [42, [], TEXTS, {"a": 1}, (TEXTS, LABELS[1:]), FRAME["review"]])
def test_other_data_is_refused(data):
    with pytest.raises(RnnError, match=r"Cannot train on|240 texts but 239 labels"):
        rnn_cli.train("lstm", data=data)


class Interrupt(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        raise KeyboardInterrupt


@pytest.mark.slow
def test_a_run_from_memory_resumes_and_evaluates_like_one_from_a_file(lstm_run, cli):
    with pytest.raises(KeyboardInterrupt):
        rnn_cli.train("lstm", data=FRAME, overrides=toy.QUICK, out="run", callbacks=[Interrupt()])
    Path("run").rename("moved")
    expected = rnn_cli.load(lstm_run).run.metrics["test"]
    assert cli.json("train", "--resume", "moved")["test"] == expected
    assert cli.json("evaluate", "--run", "moved", "--baseline")["loss"] == expected["loss"]
    assert cli.json("train", "--config", "moved/config.yaml")["test"] == expected


def test_predict_takes_series_arrays_and_tables(lstm_run):
    model = rnn_cli.load(lstm_run)
    texts = ["superb", "", "awful"]
    series = pd.Series(["superb", None, "awful"], index=[7, 8, 9])
    frame = pd.DataFrame({"id": [7, 8, 9], "text": series})
    for data in (
        series,
        frame,
        np.array(texts),
        np.array(texts)[:, None],
        [{"text": t} for t in texts],
    ):
        assert model.predict(data) == model.predict(texts)
    for wrong in (3, {"text": "a"}, np.zeros((2, 2)), [1], "one text"):
        with pytest.raises(RnnError):
            model.predict(wrong)


@pytest.mark.parametrize("run", ["lstm_run", "best_run", "short_text_run"])
def test_a_pickled_model_needs_no_folder_and_gives_its_keras_network(run, request):
    shutil.copytree(request.getfixturevalue(run), "run")
    texts = ["a visa card, superb", "", "好吃"]
    expected = rnn_cli.load("run").predict(texts)
    pickled = pickle.dumps(rnn_cli.load("run"))
    shutil.rmtree("run")
    model = pickle.loads(pickled)
    assert model.predict(texts) == expected
    assert isinstance(network := model.keras_model(), keras.Sequential)
    stated = np.array([list(row["probabilities"].values()) for row in expected])
    assert network(model.encode(texts)).numpy() == pytest.approx(
        model.task.to_output_columns(stated), abs=1e-5
    )


def test_callbacks_see_one_training_with_its_validation_scores(reviews):
    events = []
    callbacks = [
        keras.callbacks.LambdaCallback(
            on_train_begin=lambda logs: events.append("begin"),
            on_epoch_begin=lambda epoch, logs: events.append(epoch),
            on_train_end=lambda logs: events.append("end"),
        ),
        keras.callbacks.CSVLogger("epochs.csv"),
        keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True),
    ]
    overrides = toy.QUICK | {"training.refit": True}
    result = rnn_cli.train("lstm", data=reviews, overrides=overrides, callbacks=callbacks)
    assert events == ["begin", 0, 1, 2, 3, "end"]
    logged = pd.read_csv("epochs.csv")
    for key in ("loss", "val_loss", "val_accuracy"):
        assert list(logged[key]) == pytest.approx([epoch[key] for epoch in result["history"]])
    assert len(keras.saving.load_model("best.keras").layers) == 3


def test_a_callback_can_stop_the_training(reviews):
    impatient = keras.callbacks.EarlyStopping(min_delta=10, patience=1)
    result = rnn_cli.train("lstm", data=reviews, overrides=toy.QUICK, callbacks=[impatient])
    assert len(result["history"]) == 2


@pytest.mark.slow
def test_the_estimator_in_a_pipeline_in_a_search():
    steps = make_pipeline(FunctionTransformer(np.char.upper), RnnClassifier("lstm", toy.QUICK))
    grid = {"rnnclassifier__training__learning_rate": [1e-7, 0.02]}
    numbers = np.where(FRAME["label"] == "pos", 10, 2)
    search = GridSearchCV(steps, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    best = pickle.loads(pickle.dumps(search.fit(np.array(TEXTS), numbers).best_estimator_))
    assert search.best_index_ == 1
    assert best.predict(["superb lovely", "awful boring"]).tolist() == [10, 2]
    assert not Path("runs").exists()


def test_the_estimator_takes_a_matrix_of_labels(tmp_path):
    frame = pd.read_json(toy.write_topics(tmp_path / "topics.jsonl"), lines=True)
    matrix = MultiLabelBinarizer(classes=["unused", *toy.TOPICS]).fit_transform(frame["labels"])
    estimator = RnnClassifier("short_text", toy.QUICK).fit(frame[["text"]], matrix)
    assert estimator.predict(["the visa and the fee"]).tolist() == [[0, 1, 0, 1]]
    with pytest.raises(RnnError, match="y is continuous"):
        estimator.fit(["a", "b"], [0.1, 0.2])


@pytest.mark.slow
def test_training_leaves_the_callers_process_as_it_was(reviews):
    script = f"""
import gc, os, random, numpy, tensorflow as tf, keras, rnn_cli
def state():
    return (
        dict(os.environ), random.getstate(), numpy.random.get_state()[1].tolist(),
        gc.get_freeze_count(), gc.isenabled(), tf.get_logger().level,
        tf.config.threading.get_intra_op_parallelism_threads(),
    )
import sklearn  # sets variables of its own
os.dup2 = None
before = state()
rnn_cli.train("lstm", data={str(reviews)!r})
assert [n for n, (old, new) in enumerate(zip(before, state())) if old != new] == []
"""
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", script], check=True)


def test_an_estimator_reports_its_settings_and_keeps_classes_that_differ_in_case():
    estimator = RnnClassifier("lstm", toy.QUICK).set_params(model__cell="gru")
    assert estimator.get_params()["model__cell"] == "gru"
    texts, labels = zip(*toy.reviews(120), strict=True)
    estimator.fit(texts, [{"pos": "A", "neg": "a"}[label] for label in labels])
    assert estimator.predict(["superb great", "awful boring"]).tolist() == ["A", "a"]


@pytest.mark.slow
def test_the_quickstart_runs(monkeypatch):
    """On toy reviews in IMDB's folders."""
    import nbformat
    from nbclient import NotebookClient

    for split, seed in (("train", 0), ("test", 1)):
        for number, (text, label) in enumerate(toy.reviews(400, seed)):
            Path("aclImdb", split, label).mkdir(parents=True, exist_ok=True)
            Path("aclImdb", split, label, f"{number}_5.txt").write_text(text, "utf-8")
    monkeypatch.setenv("RNN_IMDB", str(Path("aclImdb").absolute()))
    notebook = nbformat.read(Path(__file__).parents[1] / "examples/quickstart.ipynb", 4)
    NotebookClient(notebook, timeout=300).execute()
    _, trained, report, predicted, inspected = (
        str(cell.outputs) for cell in notebook.cells if cell.cell_type == "code"
    )
    assert all(part in trained for part in ("Epoch 1/", "━", "val_accuracy", "Test accuracy"))
    assert "&lt;polyline" in report
    assert "Dull from start to end" in predicted
    assert "Inside the network" in inspected
