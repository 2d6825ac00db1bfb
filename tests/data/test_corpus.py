from collections import Counter

import numpy as np
import pytest

from rnn_cli import RnnError
from rnn_cli.config.schema import Config, DataConfig, TokenizerConfig
from rnn_cli.data.provenance import RowProvenance
from rnn_cli.data.sampling import folds, hold_out
from rnn_cli.data.splitting import split_as_recorded
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.training.fit_data import build_fit_data
from rnn_cli.training.job import Job
from rnn_cli.training.preprocessing import preprocess
from rnn_cli.training.summary import summarize_data
from tests import toy
from tests.toy import load_corpus, read_parts, task_for


@pytest.fixture
def splits(tmp_path):
    def load(rows, test=None, **settings):
        source = str(toy.write_csv(tmp_path / "rows.csv", rows))
        test = test and str(toy.write_csv(tmp_path / "other.csv", test))
        return load_corpus(DataConfig(source=source, test=test, **settings))

    return load


def numbered(*labels):
    return [(f"text {number}", label) for number, label in enumerate(labels)]


def test_the_splits_are_stratified_and_apart(splits):
    split = splits(numbered(*"a" * 200, *"b" * 50))
    assert Counter(split.test.target.labels) == {("a",): 40, ("b",): 10}
    assert Counter(split.validation.target.labels) == {("a",): 32, ("b",): 8}
    assert len({*split.train.texts, *split.validation.texts, *split.test.texts}) == 250
    assert split.dataset_info.split == "20% for test, then 20% for validation, at random"


def test_neighbours_stay_together_and_yet_a_sorted_file_is_sampled_fairly():
    examples = toy.examples(numbered(*"a" * 10_000))
    held = hold_out(examples, 0.2, 0)
    assert np.count_nonzero(np.diff(held)) <= 20
    assert all(half.any() for half in np.split(held, 2))
    assert np.bincount(folds(examples, 0)).tolist() == [1000] * 10
    assert np.count_nonzero(np.diff(folds(examples, 0))) < 50


def test_a_repeated_text_stays_on_one_side_of_every_split(splits):
    rows = numbered(*"ab" * 100)
    split = splits([*rows, *((text.upper(), "ba"[n % 3 % 2]) for n, (text, _) in enumerate(rows))])
    sides = [
        {text.lower() for text in part.texts}
        for part in (split.train, split.validation, split.test)
    ]
    assert sum(map(len, sides)) == 200
    assert len(split.test) == 80
    in_folds = zip(split.train.texts, folds(split.train, 0), strict=True)
    assert len({(text.lower(), fold) for text, fold in in_folds}) == len(sides[0])


@pytest.mark.parametrize("name", ["dev", "valid", "Validation", None])
def test_validation_rows_from_a_file_or_a_part_of_a_folder(name, tmp_path):
    (folder := tmp_path / "set").mkdir()
    toy.write_csv(folder / "train.csv", numbered(*"ab" * 20))
    named = toy.write_csv(folder / f"{name}.csv", [("held", "A"), ("back", "b")])
    settings = DataConfig(source=str(folder), validation=None if name else str(named))
    split = load_corpus(settings)
    assert (split.validation.texts, split.validation.target.labels) == (
        ["held", "back"],
        [("a",), ("b",)],
    )
    assert (len(split.train), len(split.test)) == (32, 8)
    again = split_as_recorded(
        read_parts(settings),
        settings,
        split.dataset_info,
        RowProvenance.from_examples(split.rows, split.split_ids),
    )
    assert again.train.texts == split.train.texts


def test_spellings_of_one_label_are_merged_but_01_is_not_1(splits, caplog):
    labels = ["Pos", "Pos", " pos", "POS ", "1", "1.0", "01", "01", "10", "2"] * 3
    assert splits(numbered(*labels)).labelled.target.names == ("1", "2", "01", "10", "Pos")
    assert "labels changed: 9" in caplog.text


def test_test_labels_take_the_training_spelling_and_new_ones_are_reported(splits, caplog):
    split = splits(numbered(*"ab" * 10), numbered("A", "c"))
    assert split.test.target.labels == [("a",), ("c",)]
    assert "Never seen in training: 'c'" in caplog.text


@pytest.mark.parametrize(
    ("rows", "test", "message"),
    [
        (numbered(*"aaaa"), None, "only one class"),
        (numbered(*"abcd"), None, "no label occurs twice"),
        (numbered(*"aab"), None, r"data\.test_split=0"),
        (numbered(*range(2001)), None, "the limit is 2,000"),
        (numbered(*"ab" * 9), numbered(*"01"), "are not the training labels"),
    ],
)
def test_hopeless_data_is_refused(splits, rows, test, message):
    with pytest.raises(RnnError, match=message):
        splits(rows, test)


def test_the_summary_warns_of_what_would_waste_a_run(splits):
    rows = [*numbered(*"a" * 60), ("same", "a"), ("same", "b"), *[("", "a")] * 20, ("z", "a/b")]
    split = splits(rows, [("same", "a"), ("new", "b")])
    assert {("b",), ("a/b",)} < set(split.train.target.labels)
    job = Job(Config(tokenizer=TokenizerConfig(max_length=1)), task_for(split.labelled), split)
    preprocessed = preprocess(job)
    stage = build_fit_data(preprocessed, preprocessed.train, preprocessed.validation)
    warnings = " ".join(summarize_data(job, preprocessed, stage).warnings)
    for expected in (
        *("Imbalanced", "Too few rows", "label_separator", "conflicting labels: 1 text"),
        *("1 test text (50.0%)", "Empty", "their beginning is cut", "are unknown"),
    ):
        assert expected in warnings


def test_full_width_labels_are_the_same_class():
    classes = Classes([("1",), ("１",), ("pos",), ("ｐｏｓ",)])
    assert classes.unify_spellings().labels == [("1",), ("1",), ("pos",), ("pos",)]
