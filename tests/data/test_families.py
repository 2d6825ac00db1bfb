"""Pairs, ids, late columns and repeated text: what must stay out of the test rows."""

import random
from pathlib import Path

import numpy as np
import pytest

from rnn_cli.config.schema import DataConfig
from rnn_cli.tasks.scores import paired_test
from tests import toy


def corpus_of(rows, **settings):
    toy.write_rows(Path("rows.csv"), rows)
    return toy.load_corpus(DataConfig(source="rows.csv", **settings))


def shared(splits, value_of):
    """The values that both the test rows and the others have."""
    parts = (splits.labelled, splits.test)
    return set.intersection(*({value_of(row) for row in own.inputs.rows()} for own in parts))


@pytest.mark.parametrize("side", ["text_a", "text_b"])
def test_either_text_of_a_pair_keeps_rows_together(side):
    rng = random.Random(0)
    questions = [f"is {toy.nonsense(rng, 3)}" for _ in range(80)]
    rows = [
        {"text_a": toy.nonsense(rng, 12), "text_b": toy.nonsense(rng, 12), "label": "ab"[n % 2]}
        | {side: question}
        for n, question in enumerate(questions * 5)
    ]
    splits = corpus_of(rows)
    assert len(splits.test) > 50
    assert not shared(splits, lambda row: row["text" if side == "text_a" else "pair"])


def test_an_aspect_recurs_as_a_category_does_and_joins_nothing():
    splits = corpus_of(toy.orders())
    assert shared(splits, lambda row: row["pair"]) == {*toy.DISHES}


def test_chains_of_pairs_leave_a_usable_split_and_say_what_its_score_is_for(cli):
    rng = random.Random(0)
    texts = [toy.nonsense(rng, 6) for _ in range(300)]
    pairs = [rng.sample(texts, 2) for _ in range(600)]
    splits = corpus_of([{"text_a": a, "text_b": b, "label": rng.choice("ab")} for a, b in pairs])
    assert 0.1 < len(splits.test) / 600 < 0.3
    assert "new pairs" in cli("preview", "--data", "rows.csv").output


def tickets(rng):
    """A label for each customer. Every agent serves everyone."""
    labels = [rng.choice(["left", "stayed"]) for _ in range(60)]
    return [
        {
            "text": f"c{n % 60} {toy.nonsense(rng, 6)}",
            "label": labels[n % 60],
            "agent_id": f"a{rng.randrange(12)}",
            "customer_id": rng.choice([f"{n % 60}", f"{n % 60}.0"]),
        }
        for n in range(400)
    ]


def customer_of(row):
    return row["text"].split()[0]


@pytest.mark.parametrize("settings", [{}, {"columns": ["customer_id", "agent_id"]}])
def test_the_id_whose_rows_share_their_label_keeps_them_together(settings):
    assert not shared(corpus_of(tickets(random.Random(0)), **settings), customer_of)


def test_groups_go_with_a_time():
    rng = random.Random(0)
    rows = tickets(rng)
    for row in rows:
        month = int(float(row["customer_id"])) // 6 + 1
        row["day"] = f"2024-{month:02}-{rng.randint(1, 28):02}"
    splits = corpus_of(rows, time="day", group=["customer_id"])
    assert not shared(splits, customer_of)
    assert min(int(customer_of(row)[1:]) for row in splits.test.inputs.rows()) >= 42


@pytest.mark.parametrize("form", ["blank", "value", "words"])
def test_all_leaves_out_a_column_that_gives_one_class_away(form, caplog):
    rng = random.Random(0)
    rows = []
    for _ in range(400):
        label = rng.choice(["negative", "neutral", "positive"])
        given, other = {
            "blank": (rng.choice(["late", "lost", "rude"]), ""),
            "value": ("refund", rng.choice(["none", "asked"])),
            "words": (f"refunded {toy.nonsense(rng, 6)}", toy.nonsense(rng, 7)),
        }[form]
        stars = {"negative": 2, "neutral": 3, "positive": 4}[label] + rng.choice([-1, 0, 0, 0, 1])
        reason = given if label == "negative" else other
        rows.append({"text": toy.nonsense(rng, 9), "label": label, "stars": stars, "why": reason})
    assert corpus_of(rows, columns="all").dataset_info.schema.names("input") == ["stars"]
    assert "'why'" in caplog.text
    assert corpus_of(rows, columns=["why"]).dataset_info.schema.names("input") == ["why"]


@pytest.mark.parametrize("width", [2, 9])
def test_a_language_model_is_tested_only_on_text_that_training_lacks(width):
    rng = random.Random(0)
    poems = [toy.nonsense(rng, 18).split() for _ in range(200)]
    recurring = poems + rng.choices(poems, k=400)
    rng.shuffle(recurring)
    lines = [" ".join(poem[at : at + width]) for poem in recurring for at in range(0, 18, width)]
    Path("poems.txt").write_text("\n".join(lines))
    splits = toy.load_corpus(DataConfig(source="poems.txt", task="language_model"))
    learnt = {*"".join(splits.train.texts).splitlines()}
    tested = "".join(splits.test.texts).splitlines()
    assert len(tested) > 20
    assert sum(line in learnt for line in tested) < 0.05 * len(tested)


def test_a_language_model_obeys_a_split_column():
    rng = random.Random(0)
    rows = [
        {"text": toy.nonsense(rng, 9), "split": "train" if n % 7 else "test"} for n in range(280)
    ]
    splits = corpus_of(rows, task="language_model")
    assert "".join(splits.test.texts).splitlines() == [row["text"] for row in rows[::7]]


def test_copies_of_rows_are_no_evidence_in_a_paired_test():
    before = np.array([True] * 9 + [False] * 11)
    after = np.array([False] * 3 + [True] * 12 + [False] * 5)
    once = paired_test(before, after, np.arange(20))["p_value"]
    copied = paired_test(np.tile(before, 20), np.tile(after, 20), np.tile(np.arange(20), 20))
    assert once > 0.2
    assert copied["p_value"] == pytest.approx(once, abs=0.25)


def test_folds_are_no_stricter_than_the_parts_that_the_data_brings():
    rng = random.Random(0)
    questions = [f"is {toy.nonsense(rng, 3)}" for _ in range(80)]
    for name, count in (("rows", 4), ("dev", 1), ("test", 1)):
        pairs = [(question, toy.nonsense(rng, 12)) for question in questions * count]
        rows = [(*pair, "ab"[n % 2]) for n, pair in enumerate(pairs)]
        toy.write_csv(Path(f"{name}.csv"), rows, ("text_a", "text_b", "label"))

    def families(**parts):
        splits = toy.load_corpus(DataConfig(source="rows.csv", validation="dev.csv", **parts))
        return len(set(splits.train.split_groups.tolist()))

    assert families(test="test.csv") == 320
    assert families() <= 80  # here they also choose the test rows
