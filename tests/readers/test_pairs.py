"""Pairs of a source and a target, as people have them."""

import json
import random
from pathlib import Path

import pytest

from rnn_cli.errors import set_option
from tests import toy

rng = random.Random(0)
SOURCES = [toy.sentence(rng, f"{a}{b}o") for a in "abcdefgh" for b in "klmnopqr"]
PAIRS = [(source, source.upper()[::-1]) for source in SOURCES]


def write_lines(name, lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return name


def pairs_in(cli, *arguments):
    assert cli.json("preview", "--data", *arguments, "--out=rows.jsonl")["task"] == "text_to_text"
    rows = map(json.loads, Path("rows.jsonl").read_text("utf-8").splitlines())
    return [(row["text"], row["output"]) for row in rows]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("text", "headlines"),
        ("Input", "Output"),
        ("question", "answer"),
        ("English", "translation"),
    ],
)
def test_names_decide_the_direction_in_any_order(cli, source, target):
    rows = [(f"q{n}", output, text) for n, (text, output) in enumerate(PAIRS)]
    assert pairs_in(cli, toy.write_csv(Path("a.csv"), rows, ("key", target, source))) == PAIRS


def test_other_names_get_a_question_with_each_whole_reading(cli):
    question = cli.error("preview", "--data", toy.write_csv(Path("a.csv"), PAIRS, ("fr", "de")))
    assert "--set data.text=fr --set data.label=de" in question
    assert "--set data.text=de --set data.label=fr" in question
    assert f"To turn '{SOURCES[0][:10]}" in question


def test_a_third_column_is_a_credit_or_is_asked_about(cli):
    credit = "CC-BY 2.0 (France) Attribution: example.org by a user who wrote this very line"
    lines = [f"{source}\t{target}\t{credit} #{n}" for n, (source, target) in enumerate(PAIRS)]
    assert pairs_in(cli, write_lines("anki.txt", lines), "--set=data.header=false") == PAIRS
    lines = [f"{source}\t{target}\t{n % 3}" for n, (source, target) in enumerate(PAIRS)]
    question = cli.error("preview", "--data", write_lines("counts.tsv", lines))
    source = set_option("data.text", ["column 1", "column 3"])
    assert f"{source} {set_option('data.label', 'column 2')}" in question


def test_pairs_never_become_two_classes(cli):
    for name, column in zip(("in", "out"), zip(*PAIRS, strict=True), strict=True):
        write_lines(f"named/{name}.txt", column)
        write_lines(f"other/{name}side.txt", column)
    assert pairs_in(cli, "named") == PAIRS
    assert "Which one holds the sources?" in cli.error("preview", "--data=other")
    turns = write_lines("qa.txt", [f"Q: {source}\nA: {target}\n" for source, target in PAIRS])
    assert "take turns" in cli.error("preview", "--data", turns)


def test_a_lone_carriage_return_shifts_no_pair(cli):
    sources, targets = map(list, zip(*PAIRS, strict=True))
    sources[3] = sources[3].replace(" ", "\r", 1)
    targets[40] = targets[40].replace(" ", " \r", 1)
    files = (write_lines("src.txt", sources), "--data", write_lines("tgt.txt", targets))
    assert pairs_in(cli, *files) == PAIRS


def test_a_pronouncing_dictionary(cli):
    words = [a + b + c for a in "bdk" for b in "aio" for c in "lmn"]
    entries = [(word, " ".join(word.upper())) for word in words]
    lines = [
        ";;; a comment",
        *(f"{word}  {phones}" for word, phones in entries),
        "bal(2) B L # old",
    ]
    assert pairs_in(cli, write_lines("a.dict", lines)) == [*entries, ("bal", "B L")]


def test_a_key_inside_an_object(cli):
    lines = [json.dumps({"id": "7", "translation": {"de": de, "en": en}}) for en, de in PAIRS]
    assert "which of" in cli.error("preview", "--data", write_lines("a.jsonl", lines))
    assert pairs_in(cli, "a.jsonl", "--set=data.text=translation.en") == PAIRS


def test_a_first_row_in_the_scripts_of_its_columns_is_no_header(cli):
    pairs = [
        (chr(0xAC00 + 28 * n) * 2, source.split()[0] + chr(97 + n % 26) * (n // 26 + 1))
        for n, source in enumerate(SOURCES)
    ]
    assert pairs_in(cli, write_lines("a.tsv", map("\t".join, pairs))) == pairs


def test_few_pairs_and_numbers_are_pairs_but_rare_classes_are_classes(cli):
    sums = [(f"{a}+{b}", str(a + b)) for a in range(20) for b in range(10)]
    for pairs in (PAIRS[:12], sums):
        assert pairs_in(cli, toy.write_csv(Path("a.csv"), pairs, ("source", "target"))) == pairs
    rows = [
        (source, f"card_issue_{chr(97 + n % 26)}{'x' * (n % 40 // 26)}")
        for n, source in enumerate(SOURCES)
    ]
    shown = cli.json("preview", "--data", toy.write_csv(Path("b.csv"), rows))
    assert shown["task"] == "multi-class"
    assert "data.task=text_to_text" in shown["warnings"][-1]
