"""A tagger that learnt from sentences reads whole documents."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import rnn_cli
from rnn_cli.config.loading import load_config
from rnn_cli.tasks import TASK_FACTORIES
from rnn_cli.text.pieces import HFTokenizer, word_piece_document
from rnn_cli.text.unspaced import encode_unspaced_runs
from tests import toy

SENTENCES = [row["text"] for row in toy.trips(12, seed=3)]


def found(model, text):
    return [(each["text"], each["label"]) for each in model.predict([text])[0]["entities"]]


def splitter(*texts):
    return TASK_FACTORIES["tagging"].build_tokenizer(load_config("tagging"), texts, None)


@pytest.mark.parametrize("joint", [". ", "!\n", "\r\n\r\n", "。"])
def test_a_document_has_the_entities_of_its_sentences(tagger_run, joint):
    model = rnn_cli.load(tagger_run)
    one_by_one = [entity for text in SENTENCES for entity in found(model, text)]
    assert len(one_by_one) >= 12
    assert found(model, joint.join(SENTENCES) + joint) == one_by_one


def test_no_entity_takes_in_a_strange_mark_or_a_blank_line(tagger_run, cli):
    model = rnn_cli.load(tagger_run)
    assert found(model, 'book the "New York" film') == [("New York", "city")]
    cli("export", "--run", tagger_run, "--out", "shipped")
    script = runpy.run_path("shipped/predict.py")["Model"](Path("shipped"))
    for text in ("book the New\n\nYork film", "book the New, York film"):
        assert all(words in ("New", "York") for words, _ in found(model, text))
        assert [each["text"] for each in script.predict(text)["entities"]] == [
            words for words, _ in found(model, text)
        ]


def test_which_marks_are_read_and_where_sentences_end():
    split = splitter("to st. louis, please", "cc <ann@example.com> now")
    assert split("To St. Louis; see <bob@example.com>, then.") == [
        *("to", "st", ".", "louis", "see", "<", "bob@example.com", ">", ",", "then")
    ]
    breaks = split.tokenize_batch(["Dr. Lee left. Ann; Bob"]).offsets.values[:, 2]
    assert breaks.tolist() == [0, 0, 0, 0, 2, 1]
    of_documents = splitter("One. Two.", "Three! Four.").tokenize_batch(["One. Two.\n\nThree."])
    assert of_documents.offsets.values[:, 2].tolist() == [0, 0, 0, 0, 2, 0]


@pytest.mark.parametrize("run", ["tagger_run", "lstm_run"])
def test_files_and_folders_are_documents_that_name_themselves(run, request, cli):
    predict = ("predict", "--run", request.getfixturevalue(run))
    Path("letters/old").mkdir(parents=True)
    texts = {"letters/a.txt": "Hi,\r\n\r\nbook Oslo film\r\n", "letters/old/b.md": "ask Paris town"}
    for name, text in texts.items():
        Path(name).write_bytes(text.encode())
    Path("letters/scan.pdf").write_bytes(b"%PDF")
    answers = cli.json_lines(*predict, "letters")
    assert {Path(each["file"]).as_posix(): each["text"] for each in answers} == texts
    assert cli.json_lines(*predict, "letters/a.txt", "--whole") == answers[:1]
    assert "so not 'scan.pdf'" in cli(*predict, "letters").stderr
    assert str(Path("letters/a.txt")) in cli(*predict, "letters").stdout

    toy.write_csv(Path("rows.csv"), [("superb", "x")], ("review", "file"))
    cli(*predict, "rows.csv", "letters/old/b.md", "--out", "out.jsonl")
    first, second = map(json.loads, Path("out.jsonl").read_text("utf-8").splitlines())
    assert (first["file"], first["input_file"], first["text"]) == ("rows.csv", "x", "superb")
    assert (second["file"], second["text"]) == (str(Path("letters/old/b.md")), "ask Paris town")


def test_thai_reaches_an_encoder_in_its_own_words():
    known = ["[UNK]", "to", "ไป", "##กรุงเทพ", "ก"]
    pieces = HFTokenizer.from_document(word_piece_document(known, {"type": "NFKC"}))
    tokens = splitter("to").tokenize_batch(["to ไปกรุงเทพ to"])
    apart = pieces.encode_words(tokens.cased.unique_tokens).take(tokens.cased.token_indices.values)
    ids, own_pieces = encode_unspaced_runs(pieces, tokens, apart)
    assert ids.values.tolist() == [1, 2, 3, 1]
    assert np.array_equal(own_pieces, [0, 1, 2, 2, 2, 2, 2, 3])
