import json
import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import rnn_cli
from rnn_cli.data.inputs import Inputs
from rnn_cli.runs.files import FOR_PREDICTION

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def run(best_run):
    return Path(shutil.copytree(best_run, "moved"))


def test_a_moved_run_still_evaluates(run, best_run, cli):
    assert (
        cli.json("evaluate", "--run", run)["loss"]
        == rnn_cli.load(best_run).run.metrics["test"]["loss"]
    )


@pytest.mark.parametrize(
    "name",
    [
        "run.json",
        *FOR_PREDICTION[:3],
        "evidence-keys.npy",
        "evidence-counts.npy",
        "validation-scores.npy",
    ],
)
@pytest.mark.parametrize("damage", ["missing", "cut", "garbled"])
def test_a_damaged_file_is_named(run, name, damage, cli):
    content = (run / name).read_bytes()
    (run / name).write_bytes(content[: len(content) // 2] if damage == "cut" else content[::-1])
    if damage == "missing":
        (run / name).unlink()
    assert name in cli.error("predict", "--run", run, "--text", "a")


def test_zeros_inside_a_table_are_found(run, cli):
    content = (run / "evidence-keys.npy").read_bytes()
    (run / "evidence-keys.npy").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert "checksum is wrong" in cli.error("predict", "--run", run, "--text", "a")


def test_a_graph_reads_no_file_of_the_current_folder(run, cli):
    graph = onnx.load(run / "model.onnx")
    onnx.save(graph, "model.onnx", save_as_external_data=True, location="secret.bin")
    shutil.copy("model.onnx", run)
    manifest = json.loads((run / "run.json").read_text("utf-8"))
    (run / "run.json").write_text(json.dumps(manifest | {"files": {}, "checksums": {}}))
    assert Path("secret.bin").stat().st_size
    assert "model.onnx is damaged" in cli.error("predict", "--run", run, "--text", "a")


def test_a_format_1_run_has_confidence_but_no_validation_scores(cli):
    predict = ("predict", "--run", FIXTURES / "format-1/run", "--text", "zzz qqq")
    assert "Use --min-confidence" in cli.error(*predict, "--precision", 0.9)
    assert cli.json(*predict, "--min-confidence", 0.1)["unsure"]


def test_a_file_that_prediction_does_not_need_only_gets_a_warning(run, cli):
    (run / "model.keras").unlink()
    assert "model.keras is missing" in cli("predict", "--run", run, "--text", "a").stderr


def test_a_newer_format_asks_for_an_upgrade(run, cli):
    (run / "run.json").write_text('{"format_version": 99}')
    assert "Upgrade rnn" in cli.error("evaluate", "--run", run)


def test_a_pickle_in_a_run_is_not_loaded(run, cli):
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("executed"),)

    np.save(run / "evidence-keys.npy", np.array([Payload()]), allow_pickle=True)
    (run / "model.keras").write_bytes(pickle.dumps(Payload()))
    manifest = json.loads((run / "run.json").read_text("utf-8"))
    (run / "run.json").write_text(json.dumps(manifest | {"files": {}, "checksums": {}}))
    assert "evidence-keys.npy is damaged" in cli.error("predict", "--run", run, "--text", "a")
    assert not Path("executed").exists()


def test_the_default_is_the_newest_finished_run(lstm_run, cli):
    assert "No finished run" in cli.error("evaluate")
    for name, finished in (("a", "2030-01-02"), ("b", "2030-01-01"), ("c", None)):
        file = Path(shutil.copytree(lstm_run, f"runs/{name}"), "run.json")
        file.write_text(json.dumps(json.loads(file.read_text("utf-8")) | {"finished": finished}))
    assert f"Using the newest run, {Path('runs/a')}" in cli("evaluate").stderr


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_many_texts_get_the_saved_graphs_answers_from_the_kernels(fixture, monkeypatch):
    model = rnn_cli.load(fixture / "run")
    texts = [each["text"] for each in json.loads((fixture / "predictions.json").read_bytes())]
    expected = model.raw_output(Inputs.from_texts(texts)).logits
    monkeypatch.setattr("rnn_cli.inference.predictor.MIN_POSITIONS_FOR_KERNELS", 0)
    monkeypatch.setattr("rnn_cli.inference.predictor.MIN_WORK_TO_LOAD_KERNELS", 0)
    assert model.raw_output(Inputs.from_texts(texts)).logits == pytest.approx(expected, abs=1e-4)
    assert vars(model)["_fused_graph"]
    assert pickle.loads(pickle.dumps(model)).predict(texts) == model.predict(texts)


def test_the_kernels_load_only_once_enough_work_has_been_asked_for(lstm_run, monkeypatch):
    model = rnn_cli.load(lstm_run)
    texts = ["a good film"] * 10
    positions = model.featurizer.encode(Inputs.from_texts(texts)).lengths.sum()
    work = positions * model.run.config.model.units[-1]
    monkeypatch.setattr("rnn_cli.inference.predictor.MIN_POSITIONS_FOR_KERNELS", positions)
    monkeypatch.setattr("rnn_cli.inference.predictor.MIN_WORK_TO_LOAD_KERNELS", 2 * work)
    model.predict(texts)
    assert "_fused_graph" not in vars(model)
    model.predict(texts)
    assert vars(model)["_fused_graph"]


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_a_run_of_every_released_format_still_opens(fixture, cli):
    """These folders are never regenerated: a release wrote them, so they must open as they are."""
    shutil.copytree(fixture, ".", dirs_exist_ok=True)
    near = 0.02 if "encoder" in fixture.name else 1e-5  # CPUs differ in their 8-bit products
    for expected in json.loads(Path("predictions.json").read_bytes()):
        (ours,) = cli.json_lines("predict", "--run", "run", "--text", expected["text"])
        assert ours["label"] == expected["label"]
        assert ours["probabilities"] == pytest.approx(expected["probabilities"], abs=near)
    recorded = cli.json("train", "--resume", "run")["test"]
    assert cli.json("evaluate", "--run", "run")["loss"] == pytest.approx(recorded["loss"], abs=near)
    assert cli.json("compare", "run")["runs"][0]["test"]["accuracy"] == recorded["accuracy"]
    assert "model.onnx" in cli.json("export", "--run", "run", "--out", "shipped")["files"]

    from rnn_cli.config.loading import load_config

    model = rnn_cli.load("run")
    batch = model.encode(["a visa card"])
    in_keras = model.keras_model()(batch).numpy()
    assert in_keras == pytest.approx(model.output("probabilities", batch), abs=1e-5)
    assert load_config("run/config.yaml").model == model.run.config.model


OTHER_TASKS = ["tagger-format-3", "rating-format-3"]
OTHER_TASKS += [f"{task}-format-4" for task in ("tagger", "rating", "table", "language")]
OTHER_TASKS += ["table-format-5", "text-format-5", "edits-format-6"]


@pytest.mark.parametrize("name", OTHER_TASKS)
def test_a_released_run_of_every_other_task_still_opens(name, cli):
    def approximately(value):
        return json.loads(
            json.dumps(value), parse_float=lambda x: pytest.approx(float(x), rel=1e-4, abs=1e-4)
        )

    shutil.copytree(FIXTURES / name, ".", dirs_exist_ok=True)
    expected = json.loads(Path("predictions.json").read_bytes())
    model = rnn_cli.load("run")
    rows = [{key: each[key] for key in model.schema.input_keys} for each in expected]
    for ours, theirs in zip(model.predict(rows), expected, strict=True):
        assert {key: ours[key] for key in theirs} == approximately(theirs)
    score = model.task.formatter.primary_metric.key
    assert model.evaluate()[score] == pytest.approx(model.run.metrics["test"][score], abs=1e-4)
    assert "model.onnx" in cli.json("export", "--run", "run", "--out", "shipped")["files"]
    assert model.keras_model().weights


@pytest.mark.parametrize(("version", "all_right"), [(5, 17 / 30), (6, 16 / 30)])
def test_a_released_folder_of_targets_still_opens(version, all_right, cli):
    shutil.copytree(FIXTURES / f"targets-format-{version}", ".", dirs_exist_ok=True)
    expected = json.loads(Path("predictions.json").read_bytes())
    predictions = rnn_cli.load("run").predict([each["text"] for each in expected], precision=0.8)
    for ours, theirs in zip(predictions, expected, strict=True):
        for name, target in theirs["targets"].items():
            assert ours["targets"][name]["label"] == target["label"]
    result = cli.json("train", "--resume", "run")
    assert cli.json("evaluate", "--run", "run")["all_right"] == result["all_right"] == all_right
    assert len(cli.json("compare", "run")["runs"]) == 3
    assert "joint.py" in cli.json("export", "--run", "run", "--out", "shipped")["files"]


def test_an_unfinished_run_of_format_1_resumes_on_its_own_split():
    """Its rows repeat, so today's rule would split them otherwise."""
    shutil.copytree(FIXTURES / "unfinished-format-1", ".", dirs_exist_ok=True)
    expected = json.loads(Path("unbroken.json").read_bytes())
    result = rnn_cli.train(resume="run")
    assert result["data"] == expected["data"]
    # The test score is the refit's, which starts afresh from today's co-occurrence vectors.
    assert result["validation"]["loss"] == pytest.approx(expected["validation"]["loss"], rel=1e-3)


def test_the_export_of_a_format_2_encoder_needs_no_option_on_any_cpu(cli):
    """Its weights use all 8 bits, and onnxruntime overflows on those where x86 has no VNNI."""
    fixture = FIXTURES / "format-2-encoder"
    cli("export", "--run", fixture / "run", "--out", "shipped")
    graph = onnx.load("shipped/model.onnx").graph
    kinds = {tensor.name: tensor.data_type for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type == "MatMulIntegerToFloat"]
    assert {kinds[node.input[1]] for node in products} == {onnx.TensorProto.UINT8}
    script = runpy.run_path("shipped/predict.py")["Model"](Path("shipped"))
    for expected in json.loads((fixture / "predictions.json").read_bytes()):
        found = script.predict(expected["text"])["probabilities"]
        assert found == pytest.approx(expected["probabilities"], abs=0.02)


def test_a_run_of_format_1_splits_texts_as_it_did():
    split = rnn_cli.load(FIXTURES / "format-1/run").featurizer.tokenizer
    assert split("ดีมาก İ 👍🏽") == ["ดีมาก", "i\u0307", "👍", "🏽"]
