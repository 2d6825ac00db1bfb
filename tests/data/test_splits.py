"""Near-duplicates, groups, dates and a column of parts."""

import itertools
import json
import random
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from rnn_cli import RnnError
from rnn_cli.config.schema import DataConfig
from rnn_cli.data.near_duplicates import SimilarityRule, clusters
from rnn_cli.data.sampling import folds
from rnn_cli.tasks.scores import effective_sample_size
from tests import toy
from tests.toy import load_corpus


def texts(count, words=10, seed=0):
    rng = random.Random(seed)
    return [toy.nonsense(rng, words) for _ in range(count)]


def split(rows, header=("text", "label"), **settings):
    toy.write_csv(Path("rows.csv"), rows, header)
    return load_corpus(DataConfig(source="rows.csv", **settings))


def parts_of(splits):
    return {"train": splits.train, "validation": splits.validation, "test": splits.test}


def straddling(splits, key):
    """The keys that are in several parts, or in several folds of the training rows."""
    places = defaultdict(set)
    for name, rows in parts_of(splits).items():
        numbers = folds(rows, 0) if name == "train" else [0] * len(rows)
        for text, info, fold in zip(rows.texts, rows.info, numbers, strict=True):
            places[key(text, info)].add((name, fold))
    return [key for key, own in places.items() if len(own) > 1]


def test_hashing_finds_what_comparing_all_pairs_does():
    rng = random.Random(0)
    copies = []
    for text in texts(60, words=24):
        for changes in range(5):
            words = text.split()
            for place in rng.sample(range(24), changes):
                words[place] = toy.nonsense(rng, 1)
            copies.append(words)
    pairs = [set(itertools.pairwise(words)) for words in copies]
    expected = list(range(len(copies)))
    for a, b in itertools.combinations(range(len(copies)), 2):
        if len(pairs[a] & pairs[b]) >= 0.8 * len(pairs[a] | pairs[b]):
            expected = [expected[a] if n == expected[b] else n for n in expected]
    found = clusters(list(map(" ".join, copies)), SimilarityRule(0.8, True))
    assert 60 < len(set(expected)) < 250
    assert len({*zip(expected, found, strict=True)}) == len({*expected}) == len({*found})


@pytest.mark.parametrize(
    ("text", "copy"),
    [
        ("Order 1,250 is late", "order 7 is LATE!"),
        ("Ticket AB-9f3c2 is open", "Ticket AB-77e10 is  open"),
        ("so tired today", "so tired today #sad #monday https://t.co/x"),
        ("订单１２３还没有送到", "订单98765，还没有送到。"),
        ("Thanks", "thanks!"),
    ],
)
def test_what_counts_as_a_copy(text, copy):
    first, second, other, *wordless = clusters(
        [text, copy, "is it late", "?", "!"], SimilarityRule(0.8, True)
    )
    assert first == second
    assert len({first, other, *wordless}) == 4


def test_copies_that_differ_in_a_number_stay_in_one_part_and_one_fold():
    rows = [(f"{t} ref {n}{k}", "ab"[k % 2]) for n in range(10) for k, t in enumerate(texts(100))]
    splits = split(rows)
    assert not straddling(splits, lambda text, info: text.partition(" ref")[0])
    assert (len(splits.test), len(splits.validation)) == (200, 160)


def test_one_huge_cluster_is_learnt_and_the_rest_is_split():
    alike = [(f"your order {n} has been sent to you", "a") for n in range(600)]
    splits = split([*alike, *zip(texts(400), "ab" * 200, strict=True)])
    assert sum("order" in text for text in splits.train.texts) == 600
    assert Counter(splits.test.target.labels) == {("a",): 40, ("b",): 40}
    assert "600 such rows, as 'your order 0" in splits.dataset_info.split


def test_texts_of_nothing_but_codes_are_told_apart_by_those():
    rng = random.Random(0)
    codes = [" ".join(f"w{rng.randrange(4000)}" for _ in range(12)) for _ in range(100)]
    rows = [
        (text.replace(" ", gap, 1), "ab"[n % 2])
        for gap in (" ", "  ")
        for n, text in enumerate(codes)
    ]
    splits = split(rows)
    assert not straddling(splits, lambda text, info: tuple(text.split()))
    assert len(splits.test) == 40


def grouped(count=400):
    return [(text, f"u{n % 40}", "ab"[n % 7 % 2]) for n, text in enumerate(texts(count))]


@pytest.mark.parametrize("column", ["user_id", "Seller ID", "author", "用户", "listingId"])
def test_a_column_that_names_a_source_is_the_group(column, caplog):
    splits = split(grouped(), ("text", column, "label"))
    assert not straddling(splits, lambda text, info: info.groups)
    assert len(splits.test) == 80
    assert f"Rows with the same {column!r} stay in one split" in caplog.text
    assert not split(grouped(), ("text", column, "label"), group="None").dataset_info.schema.names(
        "group"
    )


def test_any_column_can_be_named_and_a_missing_one_is_an_error():
    header = ("text", "site", "label")
    assert split(grouped(), header).dataset_info.schema.names("unused") == ["site"]
    assert not straddling(split(grouped(), header, group="Site"), lambda text, info: info.groups)
    with pytest.raises(RnnError, match="no column 'sight'"):
        split(grouped(), header, group="sight")


def test_five_large_groups_still_give_each_part_one():
    rows = [(text, f"site{n % 5}", "ab"[n % 2]) for n, text in enumerate(texts(200))]
    splits = split(rows, ("text", "site", "label"), group="site")
    assert [len(rows) for rows in parts_of(splits).values()] == [120, 40, 40]


def test_a_column_that_codes_the_label_is_no_group():
    rows = [(text, n % 8, f"class {n % 8}") for n, text in enumerate(texts(80))]
    assert split(rows, ("text", "product_id", "label")).dataset_info.schema.names("group") == []


def test_a_text_that_everyone_writes_does_not_chain_the_groups_into_one():
    rows = [*grouped(), *(("thanks", f"u{n}", "a") for n in range(40))]
    splits = split(rows, ("text", "user", "label"))
    assert not straddling(splits, lambda text, info: info.groups)
    assert 60 < len(splits.test) < 110


def test_sorted_ratings_are_spread_over_their_range():
    stars = [1] * 10 + [2] * 15 + [3] * 75 + [4] * 300 + [5] * 600
    for seed in range(3):
        test = split(zip(texts(1000), stars, strict=True), task="regression", seed=seed).test
        assert Counter(test.target.labels) == {1: 2, 2: 3, 3: 15, 4: 60, 5: 120}


def test_a_column_of_parts_is_obeyed_and_is_never_the_label():
    marks = ["Train", "test", "train ", "dev", "TRAIN"] * 20
    rows = list(zip(texts(100), marks, "ab" * 50, strict=True))
    splits = split(rows, ("text", "set", "team"))
    assert splits.test.texts == [text for text, mark, _ in rows if mark == "test"]
    assert splits.validation.texts == [text for text, mark, _ in rows if mark == "dev"]
    with pytest.raises(RnnError, match="also has 'tset'"):
        split([*rows, ("a slip", "tset", "a")], ("text", "set", "team"))


def test_a_class_that_is_called_train_is_no_part():
    rows = list(zip(texts(90), range(90), ["train", "train", "bus"] * 30, strict=True))
    assert split(rows, ("text", "id", "transport")).labelled.target.names == ("bus", "train")


def dated(count=100, first=date(2025, 1, 1), seed=0):
    rows = [
        (text, f"{first + timedelta(n):%d/%m/%Y}", "ab"[n % 2])
        for n, text in enumerate(texts(count, seed=seed))
    ]
    return random.Random(0).sample(rows, count)


def test_the_newest_rows_are_tested_and_those_before_validate():
    splits = split(dated(), ("text", "sent", "label"), time="sent")
    times = [[info.time for info in rows.info] for rows in parts_of(splits).values()]
    assert list(map(len, times)) == [64, 16, 20]
    assert max(times[0]) < min(times[1]) < max(times[1]) < min(times[2])


def parsed_times(cells, day_first=None):
    rows = [{"text": "a", "sent": cell, "label": "x"} for cell in cells]
    dataset = toy.read_source(rows, DataConfig(time="sent", day_first=day_first))
    return [info.time for info in dataset.train.info]


@pytest.mark.parametrize(
    "cell",
    [
        *("2025-03-14", "2025/3/14", "14.03.2025", "3/14/25", "14-Mar-25", "March 14, 2025"),
        *("2025年3月14日", "2025-03-13 16:00:00 -0800", "3/14/2025 12:00 AM", 45730.0),
        date(2025, 3, 14),
    ],
)
def test_dates_as_spreadsheets_write_them(cell):
    expected = datetime(2025, 3, 14, tzinfo=UTC).timestamp()
    assert parsed_times([cell, ""]) == [expected, None]


def test_a_doubtful_date_is_asked_about_and_a_bad_one_named():
    cells = ["03/04/2025", "04/03/2025"]
    with pytest.raises(RnnError, match=r"--set data\.day_first=true"):
        parsed_times(cells)
    assert np.diff(parsed_times(cells, True)) < 0 < np.diff(parsed_times(cells, False))
    with pytest.raises(RnnError, match=r"no one order .* '13/04/2025', '04/13/2025'"):
        parsed_times(["13/04/2025", "04/13/2025"])
    with pytest.raises(RnnError, match="'soon' is no date"):
        parsed_times(["2025-01-01", "soon"])


def test_copies_count_once_in_an_interval():
    is_right = np.arange(40) < 30
    assert effective_sample_size(is_right, np.arange(40)) == pytest.approx(40)
    assert effective_sample_size(is_right.repeat(10), np.arange(40).repeat(10)) == pytest.approx(40)


@pytest.mark.parametrize("kind", ["classes", "labels", "ratings", "entities"])
def test_a_preview_is_in_the_files_order_and_reads_back_the_same(kind, cli):
    rows = {
        "classes": [{"text": text, "label": label} for text, label in toy.reviews(60)],
        "labels": [{"text": t, "labels": ["a", "b"][: n % 3]} for n, t in enumerate(texts(60))],
        "ratings": [{"text": text, "stars": n % 5} for n, text in enumerate(texts(60))],
        "entities": toy.trips(60),
    }[kind]
    toy.write_jsonl(Path("rows.jsonl"), rows)
    task = ["--set=data.task=regression"] if kind == "ratings" else []
    shown = cli.json("preview", "--data", "rows.jsonl", *task, "--out", "first.jsonl")
    lines = [json.loads(line) for line in Path("first.jsonl").read_text("utf-8").splitlines()]
    assert [line["text"] for line in lines] == [row["text"] for row in rows]
    assert Counter(line["part"] for line in lines) == {
        part: shown["data"][part] for part in ("train", "validation", "test")
    }
    cli("preview", "--data", "first.jsonl", "--set=data.seed=9", "--out", "second.jsonl")
    assert Path("second.jsonl").read_bytes() == Path("first.jsonl").read_bytes()


def test_a_preview_shows_the_columns_and_the_spans_without_tensorflow():
    rows = [row | {"channel": "web"} for row in toy.trips(30)]
    toy.write_jsonl(Path("rows.jsonl"), rows)
    Path("tensorflow.py").write_text("raise SystemExit(9)")
    result = toy.in_new_process("preview", "--data", "rows.jsonl", text=True)
    assert result.returncode == 0
    assert "Unused   'channel'" in result.stdout
    assert "](city)" in result.stdout


@pytest.mark.parametrize("header", [("text", "score", "source"), ("text", "rating", "category")])
def test_two_columns_that_could_be_the_target_are_asked_about(header):
    rows = [(text, n / 7, "ab"[n % 2]) for n, text in enumerate(texts(60))]
    with pytest.raises(RnnError, match="could be what to predict"):
        split(rows, header)


def test_several_label_columns_must_hold_0_or_1():
    rows = [(text, "ab"[n % 2], n % 3) for n, text in enumerate(texts(60))]
    with pytest.raises(RnnError, match="are several targets"):
        split(rows, ("text", "team", "priority"), label=("team", "priority"))
