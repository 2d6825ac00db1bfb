import json
import random
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

import rnn_cli
from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.data.examples import Examples
from rnn_cli.serving.app import create_app
from rnn_cli.tasks.text_to_text.batches import END, shift_right
from rnn_cli.tasks.text_to_text.pair_counts import FIRST_HISTORY, JointNgramModel, extend_histories
from rnn_cli.tasks.text_to_text.scores import text_scores, token_error_rate
from rnn_cli.tasks.text_to_text.search import Decoder
from rnn_cli.tasks.text_to_text.target import TargetTexts
from rnn_cli.tasks.text_to_text.tokens import choose_level, detokenize, tokenize
from rnn_cli.text.ragged import Ragged
from rnn_cli.training.progress import Progress
from tests import toy
from tests.conftest import trained
from tests.serving.test_page import answer_to, opened

SMALL = {"model.units": 32, "embedding.size": 16, "training.batch_size": 32, "training.epochs": 6}
SMALL |= {"training.learning_rate": 0.03}


def modern(word):
    return word.replace("v", "u").replace("y", "ie").capitalize() + "!"


def spellings(count=900):
    rng = random.Random(0)
    words = {"".join(rng.choices("abdenvy", k=rng.randint(3, 7))) for _ in range(count)}
    return [(word, modern(word)) for word in sorted(words)]


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "pairs.tsv"
    return toy.write_csv(path, spellings(), ("source", "target"), delimiter="\t")


@pytest.fixture(scope="module")
def run(tmp_path_factory, pairs):
    return trained(tmp_path_factory, None, pairs, **SMALL)


def test_it_finds_the_task_and_spells_as_the_targets_do(run, cli):
    scores = cli.json("evaluate", "--run", run, "--baseline")
    assert scores["accuracy"] > 0.9
    assert scores["token_error_rate"] < 0.03
    assert scores["chrf"] > 90
    assert scores["bleu"] == 0  # as in sacreBLEU, since a single word has no 4-gram
    assert scores["baseline"]["accuracy"] == 0
    (answer,) = cli.json_lines("predict", "--run", run, "--text", "davyn")
    assert list(answer) == ["text", "output", "confidence"]
    assert answer["output"] == "Dauien!"


def test_alternatives_come_best_first_and_change_no_answer(run):
    model = rnn_cli.load(run)
    texts = ["davyn", "bend", "yyv"]
    for plain, answer in zip(model.predict(texts), model.predict(texts, top=5), strict=True):
        outputs, shares = zip(*(each.values() for each in answer.pop("alternatives")), strict=True)
        assert answer == plain
        assert (outputs[0], len(set(outputs))) == (plain["output"], 5)
        assert list(shares) == sorted(shares, reverse=True)
        assert sum(shares) <= 1 + 1e-6


def test_an_unseen_token_is_copied_and_every_output_ends(run):
    copied, noise, empty = rnn_cli.load(run).predict(["bad€en", "€§" * 90, ""])
    assert copied["output"] == "Bad€en!"
    assert "<" not in noise["output"]
    assert len(noise["output"]) < 400
    assert (empty["output"], empty["confidence"]) == ("", 0)


def test_a_source_that_is_too_long_costs_its_own_row(run, cli):
    Path("words.txt").write_text("bend\n" + "a" * 201 + "\n")
    result = cli("predict", "--run", run, "words.txt", "--json")
    assert [json.loads(line)["output"] for line in result.stdout.splitlines()] == ["Bend!", None]
    assert "No output for 1 source over tokenizer.max_length" in result.stderr


def test_explain_is_refused(run, cli):
    assert "does not apply" in cli.error("predict", "--run", run, "--text", "a", "--explain")


@pytest.mark.parametrize("cell", ["lstm", "gru", "simple_rnn"])
def test_the_kernels_and_the_graphs_agree_with_stock_keras(cell):
    from rnn_cli.config.loading import load_config
    from rnn_cli.config.model_spec import InputSizes
    from rnn_cli.model import tf
    from rnn_cli.system.onnx_model import OnnxModel
    from rnn_cli.tasks.text_to_text.model_spec import PairStatistics
    from rnn_cli.tasks.text_to_text.task import RESERVED, EncoderDecoder

    config = load_config("text_to_text", {"model.cell": cell, "model.units": [5, 7]})
    sizes = PairStatistics(9, 90, np.ones(8), pace=0.8, steepness=0.3)
    task = EncoderDecoder(tokens=[*RESERVED, *"abcde"], pair_sizes=sizes)
    training_module = task.training_module_type()(
        config, task.build_spec(config, InputSizes(9)), None, task.head
    )
    sources = np.array([[3, 4, 5, 8], [2, 7, 0, 0]], np.int32)
    targets = np.array([[4, 6, END, 0, 0], [7, 3, 3, 5, END]], np.int32)

    def gradients(model):
        with tf.GradientTape() as tape:
            joined = model([sources, shift_right(targets)])
            loss = training_module.loss()(tf.constant(targets[..., None], tf.float32), joined)
        found = tape.gradient(loss, training_module.unfused_model.trainable_weights)
        return [tf.convert_to_tensor(each).numpy() for each in found]

    assert len(training_module.fused_layers) == 3
    for fused, unfused_model in zip(
        gradients(training_module.model), gradients(training_module.unfused_model), strict=True
    ):
        assert fused == pytest.approx(unfused_model, abs=1e-5)

    probabilities = training_module.to_keras()([sources, shift_right(targets)])
    expected = np.take_along_axis(np.log(probabilities), targets[..., None], 2)
    decoder = Decoder(OnnxModel(training_module.to_onnx()), OnnxModel(training_module.step_graph()))
    ragged = (Ragged(ids[ids > 0], (ids > 0).sum(axis=1)) for ids in (sources, targets))
    found = np.concatenate([each.log_probabilities for each in decoder.teacher_force(*ragged)])
    assert found == pytest.approx(expected[targets > 0, 0], abs=1e-5)


def test_the_pair_counts_are_probabilities_that_heed_what_came_before():
    texts = [[1, 2, 3], [1, 2, 3], [4, 2, 5], [4, 2, 5]]
    counts = JointNgramModel.fit(Ragged(np.array(texts, np.uint64).ravel(), np.full(4, 3)))
    history = FIRST_HISTORY[None]
    for pair in (1, 2):
        history = extend_histories(history, np.array([pair], np.uint64))
    shares = np.exp(counts.log_probabilities(history, np.arange(1, 6, dtype=np.uint64)[None]))[0]
    assert shares.argmax() == 2
    assert 0.8 < shares.sum() <= 1.001


@pytest.mark.parametrize(
    ("level", "text"),
    [
        ("words", "Well, it's 3.5 km  (or so)!"),
        ("Chinese characters", "我叫 Tom，你呢？"),
        ("spaced symbols", "K AH0 Z"),
        ("characters", "Straße e\u0301"),
    ],
)
def test_tokens_give_the_text_back(level, text):
    assert detokenize(level, tokenize(level, text)) == text


def test_parallel_files_keep_a_sources_targets_in_one_part(cli):
    rows = spellings(200)
    rows += [(word, target.lower()) for word, target in rows]
    for side, name in enumerate(("old.txt", "new.txt")):
        Path(name).write_text("".join(f"{row[side]}\n" for row in rows))
    cli("script", "--data=old.txt", "--data=new.txt", "--out=own")
    found = list(map(json.loads, Path("own/rows.jsonl").read_text("utf-8").splitlines()))
    assert sorted((row["text"], row["output"]) for row in found) == sorted(rows)
    assert len({(row["text"], row["part"]) for row in found}) == len(rows) // 2


def test_a_folder_of_two_languages_is_asked_which_way_to_go(cli):
    Path("set").mkdir()
    for part, rows in {"train": spellings()[:200], "test": spellings()[200:230]}.items():
        for side, language in enumerate(("de", "en")):
            Path(f"set/{part}.{language}").write_text("".join(f"{row[side]}\n" for row in rows))
    assert "From train.en: --set data.text=en" in cli.error("preview", "--data=set")
    found = cli.json("preview", "--data=set", "--set=data.text=de")
    assert (found["task"], found["data"]["test"]) == ("text_to_text", 30)
    assert found["rows"][0]["output"] == modern(found["rows"][0]["text"])


def test_the_export_the_server_and_the_pages_give_the_same_answer(run, cli, page):
    (answer,) = rnn_cli.load(run).predict(["davyn"])
    cli("export", "--run", run, "--out", "shipped")
    exported = runpy.run_path("shipped/predict.py")["Model"](Path("shipped")).predict("davyn")
    assert exported == pytest.approx(answer)
    served = TestClient(create_app(rnn_cli.load(run))).post("/predict", json={"texts": ["davyn"]})
    assert served.json() == {"predictions": [answer]}
    opened(page, run)
    answer_to(page, "davyn")
    assert page.inner_text("#label") == answer["output"]
    assert "Look up, else copy: accuracy 0.0000" in (run / "report.html").read_text("utf-8")


def test_inspect_draws_the_attention(run, cli, page, recwarn):
    (found,) = cli.json("inspect", "--run", run, "--text", "bayn", "--out", "page.html")["runs"]
    assert found["output_tokens"] == list("Baien!")
    attention = np.array(found["attention"])
    assert attention.shape == (6, 4)
    assert attention.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert not [each for each in recwarn if "mask" in str(each.message)]
    page.goto(Path("page.html").absolute().as_uri())
    assert (page.locator(".attention td[title]").count(), page.errors) == (24, [])

    cli("inspect", "--run", run, "--text", "bayn" * 8, "--out", "wide.html")
    page.goto(Path("wide.html").absolute().as_uri())
    square = page.locator(".attention tr").nth(2).locator("td").last
    square.click()
    assert f"{square.get_attribute('title')} of its attention" in page.inner_text(
        ".attention-readout"
    )
    assert page.evaluate("document.querySelector('.attention-map').scrollLeft") > 0
    assert page.locator(".attention [scope=row]").first.bounding_box()["x"] >= 0


@pytest.mark.slow
def test_it_resumes_to_the_same_answers(run, pairs):
    class Stop(Progress):
        def on_epoch_end(self, epoch, epochs):
            if epoch.number == 2:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rnn_cli.train(data=pairs, out="run", overrides=toy.QUICK | SMALL, _progress=Stop())
    rnn_cli.train(resume="run")
    assert rnn_cli.load("run").predict(["davyn"]) == rnn_cli.load(run).predict(["davyn"])


@pytest.mark.slow
def test_it_is_tuned_and_compared(run, pairs, cli):
    Path("own.yaml").write_text("extends: text_to_text.yaml\nsearch: {model.cell: [lstm, gru]}\n")
    flags = [f"--set={key}={value}" for key, value in (SMALL | {"training.epochs": 1}).items()]
    cli("tune", "--data", pairs, "--config=own.yaml", "--trials=2", "--out=search", *flags)
    assert "Test chrF" in cli("compare", run, "search").stdout


def test_dates_that_mostly_differ_are_texts_to_write_and_not_classes(cli):
    dates = Path(__file__).parents[2] / "examples/dates.tsv"
    assert cli.json("preview", "--data", dates)["task"] == "text_to_text"
    rows = [(text, f"2024-0{n % 3 + 1}-01") for n, (text, _) in enumerate(toy.reviews(90))]
    months = toy.write_csv(Path("months.csv"), rows)
    assert cli.json("preview", "--data", months)["task"] == "multi-class"


def test_numbers_are_read_digit_by_digit_and_make_no_near_copies(cli):
    assert tokenize("words", "on 15 May") == [" on", " 1", "5", " May"]
    rows = [(f"{day} {month}", f"{month}/{day}") for day in range(1, 29) for month in toy.FILLER]
    assert choose_level(TokenizerConfig(), [source for source, _ in rows]) == "words"
    data = toy.write_csv(Path("dates.csv"), sorted(set(rows)))
    found = cli.json("preview", "--data", data, "--set=data.task=text_to_text")
    assert "near-duplicates" not in found["split"]


def test_confidence_falls_on_unknown_tokens_which_are_named(run):
    model = rnn_cli.load(run)
    plain, wide, foreign, mixed = model.predict(["davyn", "ｄａｖｙｎ", "日本", "dav€yn"])
    assert (wide["output"], wide["confidence"]) == (plain["output"], plain["confidence"])
    assert (foreign["unknown"], foreign["confidence"]) == (["日", "本"], 0)
    assert mixed["confidence"] < 0.5 < plain["confidence"]
    assert model.featurizer.tokenizer("\u1112\u1161\u11ab") == ["한"]


def test_the_scores_do_not_depend_on_the_models_tokens():
    rows = Examples.from_inputs(
        ["a", "b"], TargetTexts(["the cat sat on it, 250", "a dog ran off"])
    )
    scores = text_scores(rows, ["the cat sat on it 250", "a dog ran off"])
    assert scores["token_error_rate"] == 1 / 10
    expected = sacrebleu.corpus_bleu(
        ["the cat sat on it 250", "a dog ran off"], [rows.target.labels]
    )
    assert scores["bleu"] == expected.score


@given(st.text("abc", max_size=9), st.text("abc", min_size=1, max_size=9))
def test_the_token_error_rate_counts_the_fewest_edits(output, target):
    @cache
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        replaced = distance(a[1:], b[1:]) + (a[0] != b[0])
        return min(replaced, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)

    rows = Examples.from_inputs(["source"], TargetTexts([target]))
    assert token_error_rate(rows, [output]) == distance(output, target) / len(target)


def test_the_baseline_never_scores_its_own_rows(pairs):
    settings = {"training.epochs": 1, "training.cross_validate": True, "data.test_split": 0}
    result = rnn_cli.train(data=pairs, overrides=SMALL | settings, out="run")
    assert (result["cross_validated"], result["baseline"]["accuracy"]) == (True, 0)


def test_known_targets_are_pointed_out_and_long_rows_are_handled(cli):
    rng = random.Random(0)
    targets = [target for _, target in spellings(60)] * 7
    rows = [("".join(rng.sample("abdefghnvy", 6)), target) for target in targets]
    toy.write_csv(Path("a.csv"), [*rows, ("ab" * 150, "Ab")], ("source", "target"))
    printed = cli("train", "--data=a.csv", "--set=training.epochs=1", "--set=model.units=8").stdout
    assert "Most test targets also occur in training" in printed
    toy.write_csv(Path("b.csv"), [("ab", "a b " * 400)], ("source", "target"))
    refusal = cli.error("train", "--data=a.csv", "--validation=b.csv")
    assert "b.csv, row 2: the target has over 600 tokens" in refusal


def test_a_wide_search_is_served_in_small_slices(run, monkeypatch):
    """The server looks between slices whether its client has left."""
    model = rnn_cli.load(run)
    sizes = []
    monkeypatch.setattr(model, "predict_inputs", lambda inputs, *_: sizes.append(len(inputs)) or [])
    TestClient(create_app(model)).post("/predict", json={"texts": ["davyn" * 20] * 100, "top": 50})
    assert (sum(sizes), max(sizes)) == (100, 8)


def test_the_page_names_the_confidence_and_says_when_it_is_not_sure(run, page):
    opened(page, run)
    assert "The confidence is" in answer_to(page, "davyn")
    assert page.locator("#label").inner_text() == "Dauien!"
    assert page.locator(".bar.chosen span").all_inner_texts() == ["Dauien!"]
    assert "New to the model: 日 本" in answer_to(page, "日本")
    assert page.locator("#label").inner_text().startswith("Not sure")
    assert "too long" in answer_to(page, "a" * 300)
    assert page.errors == []


@pytest.mark.slow
def test_the_guides_model_looks_at_the_year_and_then_the_month():
    dates = Path(__file__).parents[2] / "examples/dates.tsv"
    rnn_cli.train(data=dates, overrides={"model.cell": "gru", "model.units": 32}, out="run")
    found = rnn_cli.load("run").inspect("March 5, 2021")
    looked_at = np.argmax(found["attention"], axis=1).tolist()
    assert min(looked_at[:4]) >= 3
    assert (looked_at[6], looked_at[9]) == (0, 1)
