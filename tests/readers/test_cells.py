"""Cells that are easy to misread, and cells that a workbook must keep."""

import json
import time
from datetime import UTC, date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet
from python_calamine import CalamineWorkbook

import rnn_cli
from rnn_cli.cli.workbook import open_sheet
from rnn_cli.errors import RnnError
from rnn_cli.readers.dates import dates_by_order, parse_date
from rnn_cli.workflows.configuring import Sources
from rnn_cli.workflows.update import read_update
from tests import toy
from tests.conftest import trained


def previewed(cli, data, *settings):
    cli("preview", "--data", data, "--out=rows.jsonl", *settings)
    return list(map(json.loads, Path("rows.jsonl").read_text("utf-8").splitlines()))


def test_a_stored_second_text_wins_over_a_column_called_pair(tmp_path_factory, cli):
    rows = [(f"P{n}", text, text[::-1], label) for n, (text, label) in enumerate(toy.reviews(60))]
    header = ("pair", "sentence1", "sentence2", "label")
    run = trained(tmp_path_factory, "lstm", toy.write_csv(Path("a.csv"), rows, header))
    for names in (header, tuple(map(str.title, header))):
        first, *_ = cli.json_lines(
            "predict", "--run", run, toy.write_csv(Path("b.csv"), rows, names)
        )
        assert first["pair"] == rows[0][2]
    toy.write_csv(Path("c.csv"), [row[:2] for row in rows], header[:2])
    assert "lacks 'sentence2'" in cli.error("predict", "--run", run, "c.csv")
    assert rnn_cli.load(run).predict([{"text": "a", "pair": "b"}])[0]["pair"] == "b"


def test_a_file_that_lacks_one_of_the_text_columns_is_refused(tmp_path_factory, cli):
    rows = [(text[:12], text, label) for text, label in toy.reviews(60)]
    data = toy.write_csv(Path("a.csv"), rows, ("title", "text", "label"))
    run = trained(tmp_path_factory, "lstm", data, **{"data.text": ["title", "text"]})
    for kept, missing in (("title", "text"), ("text", "title")):
        toy.write_csv(Path("b.csv"), [("superb film", 1)], (kept, "id"))
        assert f"lacks '{missing}'" in cli.error("predict", "--run", run, "b.csv")
    assert cli.json_lines("predict", "--run", run, "b.csv", "--set=data.text=text")
    assert cli.json_lines("predict", "--run", run, stdin="superb film\n")


@pytest.mark.parametrize("name", ["tokenized_text", "sentence"])
@pytest.mark.parametrize(
    "spans", [[[2, 3, "place"], [0, 0, "job"]], ["B-job", "O", "B-place", "I-place"]]
)
def test_a_list_of_tokens_is_read_under_any_name(name, spans, cli):
    rows = [{name: ["cook", f"in{n}", "Old", "Town"], "ner": spans} for n in range(40)]
    first, *_ = previewed(cli, toy.write_jsonl(Path("a.jsonl"), rows))
    assert first["text"] == "cook in0 Old Town"
    assert [first["text"][e["start"] : e["end"]] for e in first["entities"]] == ["cook", "Old Town"]


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("a.iob", "the|O {}|B-JOB went|O home|O"),
        ("a.txt", "The/at {}/nn didn't/dod* I'd/ppss+md not/* ./.-hl"),
    ],
)
def test_tagged_words(file, line, cli):
    Path(file).write_text("".join(line.format(word) + "\n" for word in toy.FILLER), "utf-8")
    texts = [row["text"] for row in previewed(cli, file)]
    assert len(texts) == len(toy.FILLER)
    assert not {"|", "/"} & {*"".join(texts)}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("05-Mar-72", (1972, 3, 5)),
        ("3/5/72", (1972, 3, 5)),
        ("5 March 68", (2068, 3, 5)),
        ("March 21", (2021, 3, 1)),
        ("Mar '99", (1999, 3, 1)),
        ("March 21, 2024", (2024, 3, 21)),
    ],
)
def test_two_digit_years_are_read_alike_in_every_form(cell, expected):
    assert parse_date(cell, "mdy") == datetime(*expected, tzinfo=UTC)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="only POSIX can change its time zone")
def test_a_zones_name_does_not_depend_on_the_machine():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        dates_by_order.cache_clear()
        parsed = parse_date("5 Mar 2024 10:00 EST", None)
    time.tzset()
    assert parsed == datetime(2024, 3, 5, 10, tzinfo=UTC)
    assert parse_date("5 Mar 2024 10:00 -0500", None) == datetime(2024, 3, 5, 15, tzinfo=UTC)


def test_days_without_a_year_are_refused(cli):
    rows = [
        (*row, f"{('March', 'May', 'June')[n % 3]} {n % 12 + 1}")
        for n, row in enumerate(toy.reviews(60))
    ]
    toy.write_csv(Path("a.csv"), rows, ("text", "label", "date"))
    assert "or a day" in cli.error("preview", "--data=a.csv", "--set=data.time=date")


def test_long_decimal_ids_are_not_rounded(lstm_run, cli):
    ids = [10**20 + 1, 10**20 + 2]
    columns = {"id": list(map(Decimal, ids)), "price": [Decimal("0.10")] * 2, "text": ["a", "b"]}
    parquet.write_table(pa.table(columns), "a.parquet")
    found = cli.json_lines("predict", "--run", lstm_run, "a.parquet")
    assert [(row["id"], row["price"]) for row in found] == [(ids[0], 0.1), (ids[1], 0.1)]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1257", "Ačiū už įdomią istoriją, žiūrėjau su šeima"),
        (
            "cp1258",
            "Phim này râ\u0301t hay, tôi đa\u0303 xem vơ\u0301i gia đi\u0300nh, ca\u0309m ơn "
            "như\u0303ng ngươ\u0300i ba\u0323n",
        ),
    ],
)
def test_baltic_and_vietnamese_code_pages(encoding, text, cli):
    rows = [(f"{text} {other}", label) for other, label in toy.reviews(40)]
    toy.write_csv(Path("a.csv"), rows, encoding=encoding)
    assert previewed(cli, "a.csv")[0]["text"] == rows[0][0]


def test_a_question_about_many_columns_offers_the_one_named_as_a_score(cli):
    rows = [
        (n % 7, text, n % 5, n % 2, n % 3, n % 4, "ab"[n % 2])
        for n, (text, _) in enumerate(toy.reviews(90))
    ]
    toy.write_csv(
        Path("a.csv"),
        rows,
        ("Age", "Review", "Rating", "Good", "Votes", "Shop floor", "Kind of item"),
    )
    assert "data.label=Rating" in cli.error("preview", "--data=a.csv")


def test_a_workbook_keeps_the_types_of_its_cells(lstm_run, cli):
    cells = [
        date(2024, 3, 5),
        datetime(2024, 3, 5, 10, 30),
        time_of_day(9, 15),
        timedelta(hours=30),
        True,
        1e-07,
        "007",
    ]
    with open_sheet(Path("in.xlsx")) as sheet:
        sheet.writelines([["text", *"abcdefg"], ["superb film", *cells]])
    cli("predict", "--run", lstm_run, "in.xlsx", "--out=out.xlsx")
    _, row = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()
    assert [(type(cell), cell) for cell in row[1:8]] == [(type(cell), cell) for cell in cells]


@pytest.mark.parametrize("cells", [["a"] * 16_385, ["😀" * 16_384]], ids=["columns", "cell"])
def test_what_does_not_fit_a_sheet_is_refused(cells):
    with pytest.raises(RnnError, match="does not fit"), open_sheet(Path("a.xlsx")) as sheet:
        sheet.writelines([cells])


def test_a_workbook_that_cannot_be_finished_is_an_error(lstm_run, cli, monkeypatch):
    def fail(workbook):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(xlsxwriter.Workbook, "_store_workbook", fail)
    assert "No space left" in cli.error("predict", "--run", lstm_run, "--text=a", "--out=a.xlsx")
    assert not Path("a.xlsx").exists()


def test_an_audits_file_keeps_the_other_columns_and_corrects_the_run(tmp_path_factory, cli):
    rows = [
        (f"t{n}", *row, f"2024-01-{n // 10 + 1:02}", "ab"[n % 2])
        for n, row in enumerate(toy.reviews(200))
    ]
    right = rows[7]
    rows[7] = (*right[:2], {"pos": "neg", "neg": "pos"}[right[2]], *right[3:])
    data = toy.write_csv(
        Path("a.csv").absolute(), rows, ("ticket", "text", "label", "date", "score")
    )
    run = trained(tmp_path_factory, "lstm", data, **{"data.time": "date"})
    cli("audit", "--run", run, "--out=suspects.jsonl")
    suspects = map(json.loads, Path("suspects.jsonl").read_text("utf-8").splitlines())
    (suspect,) = (each for each in suspects if each["ticket"] == "t7")
    assert (suspect["date"], suspect["input_score"]) == right[3:]
    toy.write_rows(Path("fixed.csv"), [suspect | {"label": suspect["suggested"]}])
    cli("train", "--from", run, "--data=fixed.csv", "--out=fixed")
    stored = map(json.loads, Path("fixed/rows.jsonl").read_text("utf-8").splitlines())
    assert {row["label"] for row in stored if row["text"] == right[1]} == {right[2]}


@pytest.mark.parametrize("role", ["label", "columns"])
def test_an_audits_score_is_never_taken_for_a_column_called_score(role, tmp_path_factory, cli):
    rows = [(text, value, value / 7) for text, value in toy.ratings(120)]
    rows[3] = (rows[3][0], 99.5, 0.25)
    header = ("text", "score", "other") if role == "label" else ("text", "stars", "score")
    settings = {"data.label": header[1], f"data.{role}": "score", "training.epochs": 1}
    run = trained(tmp_path_factory, "lstm", toy.write_csv(Path("a.csv"), rows, header), **settings)
    cli("audit", "--run", run, "--out=suspects.csv")
    _, old, new = read_update(rnn_cli.load(run), Sources("suspects.csv"), None)
    assert len(new.train)
    records = [each | {"part": ""} for each in old.rows.to_records()]
    assert all(each | {"part": ""} in records for each in new.train.to_records())


@pytest.mark.parametrize("name", ["suggested", "Suggested", "row", "input_file"])
def test_columns_named_like_an_audits_stay_the_runs_own(name, tmp_path_factory, cli):
    rows = [(*row, "xyz"[n % 3], n % 7 / 2) for n, row in enumerate(toy.reviews(120))]
    rows[3] = (rows[3][0], {"pos": "neg", "neg": "pos"}[rows[3][1]], *rows[3][2:])
    data = toy.write_csv(Path("a.csv"), rows, ("text", "label", name, "score"))
    settings = {"data.label": "label", "data.columns": [name, "score"], "training.epochs": 1}
    run = trained(tmp_path_factory, "lstm", data, **settings)
    cli("audit", "--run", run, "--out=suspects.csv")
    for file in ("a.csv", "suspects.csv"):
        _, old, new = read_update(rnn_cli.load(run), Sources(file), None)
        assert len(new.train)
        records = [each | {"part": ""} for each in old.rows.to_records()]
        assert all(each | {"part": ""} in records for each in new.train.to_records())


def test_an_audits_suggestion_is_never_taken_for_a_label_called_suggested(tmp_path_factory, cli):
    rows = toy.reviews(120)
    rows[3] = (rows[3][0], {"pos": "neg", "neg": "pos"}[rows[3][1]])
    data = toy.write_csv(Path("a.csv"), rows, ("text", "suggested"))
    run = trained(tmp_path_factory, "lstm", data, **{"data.label": "suggested"})
    cli("audit", "--run", run, "--out=suspects.csv")
    _, _, new = read_update(rnn_cli.load(run), Sources("suspects.csv"), None)
    assert len(new.train)
    assert {(each["text"], each["label"]) for each in new.train.to_records()} <= {*rows}
