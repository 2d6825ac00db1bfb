"""Every format, and every way of saving one, gives the rows of the clean file or says why not."""

import csv
import io
import json
from contextlib import suppress
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnn_cli import RnnError
from rnn_cli.config.schema import DataConfig
from rnn_cli.readers.unlabelled import read_inputs
from tests.toy import read_source

ROWS = [
    ("It cost £5, and it’s worth it", "pos"),
    ('He said "never again"; so do I', "neg"),
    ("NA", "pos"),
    ("null", "neg"),
    ("None", "pos"),
    ("A café that we would not visit twice", "neg"),
]
CHINESE = [("很快，好吃，味道足，量大", "好评"), ("送餐太慢了", "差评"), ("不错", "好评")]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])


def table(rows=ROWS, header=("text", "label"), **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(
        [header, *rows] if header else rows
    )
    return out.getvalue()


def save(content, name="rows.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def read(path, **settings):
    examples = read_source(Path(path), DataConfig(**settings)).train
    return [
        (text, *labels) for text, labels in zip(examples.texts, examples.target.labels, strict=True)
    ]


FORMS = {
    "clean.csv": table(),
    "bom.csv": table().encode("utf-8-sig"),
    "utf16.csv": table().encode("utf-16"),
    "utf16-no-bom.csv": table().encode("utf-16-le"),
    "windows.csv": table(lineterminator="\r\n").encode(),
    "old-mac.csv": table(lineterminator="\r"),
    "no-last-newline.csv": table().rstrip(),
    "semicolons.csv": table(delimiter=";"),
    "pipes.csv": table(delimiter="|"),
    "tabs.csv": table(delimiter="\t"),
    "tabs.tsv": table(delimiter="\t"),
    "unquoted.tsv": "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS),
    "excel.txt": table(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "all-quoted.csv": table(quoting=csv.QUOTE_ALL),
    "spaced.csv": "label, text\n" + "".join(f"{b}, {table([[a]], None)}" for a, b in ROWS),
    "sep-line.csv": "sep=;\n" + table(delimiter=";"),
    "title.csv": "Reviews\n\n" + table(),
    "padded-title.csv": "Reviews,\nExported,2024-01-01\n,\n" + table(),
    "title-odd-names.csv": "My export,\n" + table(header=("said", "verdict")),
    "empty-rows.csv": "\n" + table().replace("pos\n", "pos\n\n,\n  \n"),
    "empty-columns.csv": table().replace("\n", ",,\n"),
    "header-case.csv": table(header=(" TEXT ", "Label")),
    "header-again.csv": table(ROWS[:3]) + table(ROWS[3:]),
    "pandas-twice.csv": FRAME[:3].to_csv() + FRAME[3:].to_csv(),
    "commas.txt": table(),
    "no-header.csv": table(header=None),
    "no-header-label-first.tsv": table([row[::-1] for row in ROWS], None, delimiter="\t"),
    "ids.csv": table([(n, *row) for n, row in enumerate(ROWS)], ("id", "said", "verdict")),
    "pandas-index.csv": FRAME.to_csv(),
    "评论 データ.CSV": table(),
    "records.json": FRAME.to_json(orient="records", indent=1),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json": json.dumps({"version": 1, "data": FRAME.to_dict("records")}),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True).replace("\n", "\r\n\r\n"),
    "key-case.jsonl": FRAME.to_json(orient="records", lines=True).replace('"text"', '"Text"', 2),
    "utf16.jsonl": FRAME.to_json(orient="records", lines=True, force_ascii=False).encode("utf-16"),
    "rows.parquet": FRAME.to_parquet(),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "fasttext.train": "".join(f"{text}\t__label__{label}\n\n" for text, label in ROWS),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_gives_the_clean_rows(name):
    assert read(save(FORMS[name], name)) == ROWS


@pytest.mark.parametrize("name", [name for name in FORMS if "ids" not in name])
def test_a_form_gives_the_clean_texts_to_predict(name):
    inputs = read_inputs(save(FORMS[name], name), DataConfig())
    texts = [text.strip() for text in inputs.inputs().texts]
    assert [text for text in texts if text not in ("", "text")] == [text for text, _ in ROWS]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_a_short_chinese_file(encoding, caplog):
    assert read(save(table(CHINESE, ("评论", "标签")).encode(encoding))) == CHINESE
    assert ("Reading rows.csv as" in caplog.text) == (encoding != "utf-8-sig")


def test_an_accent_far_down_a_file_decides_its_encoding():
    rows = [(f"the plain text that has the number {n}", "pos") for n in range(20_000)] + ROWS
    assert read(save(table(rows).encode("cp1252"))) == rows


def test_the_encoding_can_be_named_and_a_wrong_one_names_the_line():
    rows = [("好吃的餐廳", "好")] * 2
    assert read(save(table(rows).encode("big5")), encoding="big5") == rows
    with pytest.raises(RnnError, match=r"not utf-8 text \(lines 2, 3\)"):
        read("rows.csv", encoding="utf-8")


def test_a_workbook_with_a_title_numbers_and_several_sheets():
    book = openpyxl.Workbook()
    for row in [
        ["Reviews"],
        [],
        [None, "Text", "Label"],
        [None, "fine", 1.0],
        [],
        [None, 42, "01"],
    ]:
        book.active.append(row)
    book.create_sheet("empty")
    book.save("rows.xlsx")
    assert read("rows.xlsx") == [("fine", "1"), ("42", "01")]
    for row in [("text", "label"), *ROWS]:
        book["empty"].append(row)
    book.save("rows.xlsx")
    with pytest.raises(RnnError, match=r"data\.sheet"):
        read("rows.xlsx")
    assert read("rows.xlsx", sheet="Empty") == ROWS


@pytest.mark.parametrize("parts", [[""], ["train"], ["train", "test"]])
def test_a_folder_for_each_class(parts):
    for part in parts:
        for number, (text, label) in enumerate(ROWS):
            Path("root", part, label).mkdir(parents=True, exist_ok=True)
            save(f"{text}\r\n", f"root/{part}/{label}/{number * 5}.txt")
        save(b"\0\1", f"root/{part}/pos/.DS_Store")
    assert read("root") == sorted(ROWS, key=lambda row: row[1])
    assert (read_source(Path("root"), DataConfig()).test is not None) == ("test" in parts)


def test_the_short_files_of_class_folders_show_their_encoding_together():
    for number, (text, label) in enumerate(CHINESE):
        Path("root", label).mkdir(parents=True, exist_ok=True)
        save(text.encode("gbk"), f"root/{label}/{number}.txt")
    assert sorted(read("root")) == sorted(CHINESE)


def test_line_breaks_and_a_megabyte_in_a_text():
    rows = [("one\ntwo, three\x85four", "pos"), ("word " * 200_000 + "end", "neg"), *ROWS]
    assert read(save(table(rows, lineterminator="\r\n"))) == rows


@pytest.mark.parametrize("stray", ['"Great film', '"Great" film', 'a 5" screen', 'so good"'])
@pytest.mark.parametrize("rest", [ROWS, ROWS[2:]])
def test_a_stray_quote_costs_no_row(stray, rest):
    path = save(f"text,label\n{stray},pos\n{table(rest, None)}")
    assert read(path) == [(stray, "pos"), *rest]


def test_two_stray_quotes_that_make_valid_csv_are_reported(caplog):
    assert len(read(save('label,text\npos,fine\nneg,"bad\npos,good\nneg,5 inch"\n'))) == 2
    assert "row 3: a quote joins 3 lines" in caplog.text


def test_the_rest_of_an_unquoted_line_break_is_no_class(caplog):
    assert read(save("label,text\npos,first\nsecond half\nneg,b\n")) == [
        ("first", "pos"),
        ("b", "neg"),
    ]
    assert "1 row without a text (at 3)" in caplog.text


def test_escapes_of_json_and_of_excel_are_resolved():
    assert read(save(table([("one", json.dumps(["好评"]))]))) == [("one", "好评")]
    book = openpyxl.Workbook()
    for row in [("text", "label"), ("one_x000D_\ntwo", "a")]:
        book.active.append(row)
    book.save("rows.xlsx")
    assert read("rows.xlsx") == [("one\r\ntwo", "a")]


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", "question, where is my card\nthanks", ["question, where is my card", "thanks"]),
        ("a.csv", "text\n" + "Good, really\n" * 9, ["Good, really"] * 9),
        ("a.csv", "2024年汇总\n评论\n好吃\n太慢", ["好吃", "太慢"]),
        (
            "a.csv",
            "a001,Great film overall\na002,Very dull film",
            ["Great film overall", "Very dull film"],
        ),
        ("a.csv", ",text\n0,one\n1,two", ["one", "two"]),
    ],
)
def test_texts_to_predict_after_a_file_without_a_header(name, content, texts):
    trained = read_source(save(table(header=None)), DataConfig()).schema
    inputs = read_inputs(save(content, name), DataConfig(), trained)
    assert list(inputs.inputs().texts) == texts


def test_joined_lines_and_idle_settings_are_reported_when_predicting(caplog):
    path = save('text\n"Great start\nmeh\nscreen is 5"\n')
    assert len(list(read_inputs(path, DataConfig(sheet="a")).rows)) == 1
    assert "1 quoted text with line breaks, the first at row 2" in caplog.text
    assert "data.sheet has no effect" in caplog.text


def test_every_row_left_out_is_counted(caplog):
    assert read(save("text,label\na b,x\n\n,\nc d,\n,y\n")) == [("a b", "x"), ("", "y")]
    assert "2 rows with only blank cells (at 3, 4)" in caplog.text
    assert "1 row without a label (at 5)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.jsonl", '{"text":"one","labels":["a","b"]}\n{"text":"two","labels":[]}', {}),
        ("a.csv", "text,labels\none,\"['a', 'b']\"\ntwo,[]", {}),
        ("a.csv", "text,labels\none,a | b\ntwo,", {"label_separator": "|"}),
        ("a.txt", "__label__a __label__b one\ntwo", {}),
    ],
)
def test_several_labels_or_none(name, content, settings):
    assert read(save(content, name), **settings) == [("one", "a", "b"), ("two",)]


def test_columns_can_be_named_or_numbered():
    path = save(table([(text, text[::-1], label, "x") for text, label in ROWS], "abcd"))
    with pytest.raises(RnnError, match=r"For 'a': --set data\.text=a  For 'b': --set"):
        read(path)
    assert read(path, text="A") == ROWS  # only one of the others could be the label
    assert read(path, text="A", label="3") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text,label\ngood,pos\nbad, very bad,neg\n", "row 3: 3 cells under 2 columns"),
        ("a.csv", "text,Text,label\na,b,c\n", "cannot tell which column holds the texts"),
        ("a.csv", "text,label,note\na,b,\nc,d,\ngood, cheap,pos,\n", "row 4: 4 cells"),
        ("a.txt", "one text\nanother text\n", "expected texts and labels"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": [["a"]], "label": 1}', "row 1: the text is a nested"),
        pytest.param("a.json", "[" * 100_000, "too deep", id="deep"),
        ("a.xlsx", "text,label", "as an Excel workbook"),
        ("a.parquet", "text,label", "as Parquet"),
        ("a.pkl", "", "not read"),
    ],
)
def test_a_bad_file_gets_a_message(name, content, message):
    with pytest.raises(RnnError, match=message):
        read(save(content, name))


PIECES = [
    "text",
    "label",
    "a b",
    "1",
    "好",
    "__label__x",
    "null",
    '"text":',
    *',;\t\n\n\r"[]{}: \0',
]


@settings(max_examples=600)
@given(
    st.binary(max_size=40) | st.lists(st.sampled_from(PIECES), max_size=20).map("".join),
    st.sampled_from(["a.csv", "a.txt", "a.json", "a.jsonl"]),
)
def test_any_file_gives_rows_or_a_clear_error(content, name):
    with suppress(RnnError):
        assert all(isinstance(cell, str) for row in read(save(content, name)) for cell in row)
    with suppress(RnnError):
        inputs = read_inputs(save(content, name), DataConfig())
        assert {*inputs.schema.names("text")} <= {*inputs.columns}
        assert all(isinstance(row.cells, dict) for row in inputs.rows)


@given(
    st.lists(st.text('ab ,;\t|"\né', min_size=1).map(str.strip), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(texts, delimiter):
    rows = [(text, "xy"[number % 2]) for number, text in enumerate(texts)]
    assert read(save(table(rows, delimiter=delimiter))) == rows
