"""Files that are easy to read wrongly, and in silence."""

import gzip
import json
from pathlib import Path

import pytest

from rnn_cli import RnnError
from rnn_cli.config.schema import DataConfig
from rnn_cli.readers.unlabelled import read_inputs
from tests import toy
from tests.toy import read_parts, task_for

ROWS = toy.reviews(60, classes={"billing": ["fee"], "login": ["password"], "shipping": ["parcel"]})


def read(path, **settings):
    return read_parts(DataConfig(source=str(path), **settings)).train


def warnings_of(rows):
    return " ".join(task_for(rows).formatter.label_warnings(rows))


def test_labels_joined_by_line_breaks():
    rows = read(toy.write_csv(Path("a.csv"), [*ROWS, ("both", "billing\nlogin")]))
    assert (rows.target.multi_label, rows.target.labels[-1]) == (True, ("billing", "login"))
    unclear = read(toy.write_csv(Path("a.csv"), [*ROWS, ("both", "billing\nurgent\nold")]))
    assert r"data.label_separator=\n" in warnings_of(unclear)


def test_a_label_that_stands_in_its_text_is_a_leak(caplog):
    rows = [
        (text, f"Sent to the {label} desk by agent {n}", label)
        for n, (text, label) in enumerate(ROWS)
    ]
    file = toy.write_csv(Path("a.csv"), rows, ("text", "resolution", "label"))
    assert "own label's name" not in warnings_of(read(file))
    assert "goes unused" not in caplog.text
    assert "own label's name" in warnings_of(read(file, text=["text", "resolution"]))
    forms = [(f"billing, login or shipping? {text}", label) for text, label in ROWS]
    assert "own label's name" not in warnings_of(read(toy.write_csv(file, forms)))


def label_studio(answers):
    tasks = [
        {
            "data": {"text": text},
            "annotations": [
                {
                    "id": n,
                    "result": [{"from_name": k, "value": v} for k, v in answers(label).items()],
                }
            ],
        }
        for n, (text, label) in enumerate(ROWS)
    ]
    Path("tasks.json").write_text(json.dumps(tasks))
    return "tasks.json"


def test_label_studios_questions_go_by_their_names():
    def topic(label):
        return {"topic": {"taxonomy": [["support", label]]}}

    paths = [(f"support > {label}",) for _, label in ROWS]
    assert read(label_studio(topic)).target.labels == paths
    assert read("tasks.json", label="label").target.labels == paths
    label_studio(lambda label: topic(label) | {"mood": {"choices": ["calm"]}})
    with pytest.raises(RnnError, match="the questions 'topic', 'mood'"):
        read("tasks.json")
    assert read("tasks.json", label="topic").target.labels == paths
    label_studio(
        lambda label: topic(label) | ({"reason": {"choices": ["slow"]}} if label == "login" else {})
    )
    assert read("tasks.json").target.labels == paths


def prodigy(names):
    rows = [
        {"text": text, "label": name, "answer": "accept" if name == label else "reject"}
        for name in names
        for text, label in ROWS
    ]
    return read(
        toy.write_jsonl(Path("a.jsonl"), [*rows, rows[0] | {"text": "?", "answer": "ignore"}])
    )


def test_prodigys_yes_or_no_questions():
    assert prodigy(["login"]).target.labels == [
        ("login" if name == "login" else "not login",) for _, name in ROWS
    ]
    rows = prodigy(["login", "billing"])
    assert rows.target.multi_label
    assert rows.target.labels == [(name,) * (name != "shipping") for _, name in ROWS]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_text_that_is_called_a_workbook(encoding):
    rows = [
        (f"我的快递{n}天了还没有到，请帮我查一下", "物流" if n % 2 else "账单") for n in range(30)
    ]
    toy.write_csv(Path("a.xls"), rows, ("文本", "标签"), encoding, delimiter="\t")
    assert read("a.xls").texts == [text for text, _ in rows]
    Path("a.xls").write_text("<html><table>\n<tr><td>text<td>label", encoding)
    with pytest.raises(RnnError, match=r"is HTML or XML.*save it as \.xlsx or \.csv"):
        read("a.xls")


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", "id,text\n1,a\n\n2,b\n\n,\r\n\n", ["a", "", "b"]),
        ("a.csv", 'text\na\n""\n\n', ["a", ""]),
        ("a.jsonl", '{"text": "a"}\n\n\n', ["a"]),
    ],
)
def test_blank_lines_at_the_end_of_a_table_are_no_rows(name, content, texts):
    Path(name).write_text(content)
    assert list(read_inputs(Path(name), DataConfig()).inputs().texts) == texts


def test_an_endless_packed_line_is_refused_before_its_end():
    """The damage behind the line would be named, were it ever reached."""
    Path("a.csv.gz").write_bytes(gzip.compress(b"a" * 10_000_000) * 4 + b"\x1f\x8bdamage")
    with pytest.raises(RnnError, match="characters a line"):
        read("a.csv.gz")
