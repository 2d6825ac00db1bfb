"""Each kind of file that people bring gives its right rows, or a message that names the cause."""

import bz2
import csv
import gzip
import json
import lzma
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from rnn_cli import RnnError
from rnn_cli.config.loading import load_config
from rnn_cli.config.schema import DataConfig
from rnn_cli.errors import set_option
from rnn_cli.readers import delimited, formats
from rnn_cli.readers.unlabelled import read_inputs
from tests.readers.test_sources import read, save, table
from tests.toy import load_corpus, read_parts, read_source, task_for

TEXTS = [f"The parcel number {n} came{',' * (n % 2)} as it should" for n in range(12)]
ONE = [(text, ("neg", "pos")[n % 2]) for n, text in enumerate(TEXTS)]
SETS = [["a"], ["b"], ["a", "b"], ["c"]] * 3
SEVERAL = [(text, *labels) for text, labels in zip(TEXTS, SETS, strict=True)]


def lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def cells(spell, header=("text", "labels")):
    return table(zip(TEXTS, map(spell, SETS), strict=True), header)


def flags(labels):
    return [int(name in labels) for name in "abc"]


def scores(labels):
    return {name: 0.9 if name in labels else 0.2 for name in "abc"}


def task(text, *annotations):
    results = [
        {"result": [{"from_name": "topic", "value": {"choices": labels}}], **more}
        for labels, more in annotations
    ]
    return {"id": 1, "data": {"text": text}, "annotations": results, "predictions": []}


SEVERAL_FORMS = {
    **{f"{n}.csv": cells(mark.join) for n, mark in enumerate(["|", "; ", ", ", "#", "、", "，"])},
    "columns.csv": table([(7, t, *flags(s)) for t, *s in SEVERAL], ("id", "text", *"abc")),
    "booleans.csv": table([(t, *map(bool, flags(s))) for t, *s in SEVERAL], ("text", *"abc")),
    "map.csv": cells(lambda labels: str(scores(labels))),
    "spacy.jsonl": lines({"text": t, "cats": scores(s)} for t, *s in SEVERAL),
    "spacy-pairs.json": json.dumps([[t, {"cats": scores(s)}] for t, *s in SEVERAL]),
    "studio.csv": cells(lambda s: json.dumps({"choices": s}) if s[1:] else s[0], ("text", "topic")),
    "studio.json": json.dumps(
        [task(t, (["c"], {}), (s, {}), (["a"], {"was_cancelled": True})) for t, *s in SEVERAL]
        + [task("skipped", (["a"], {"was_cancelled": True})), task("untouched")]
    ),
    "prodigy.jsonl": lines(
        [
            {"text": t, "options": [{"id": "a"}], "accept": s, "answer": "accept"}
            for t, *s in SEVERAL
        ]
        + [{"text": "no", "accept": ["a"], "answer": answer} for answer in ("reject", "ignore")]
    ),
    "doccano.jsonl": lines(
        {"text": t, "label": s, "Comments": []} for t, *s in [*SEVERAL, ("new",)]
    ),
    "fasttext.txt": "".join(f"{' '.join('__label__' + n for n in s)},{t}\n" for t, *s in SEVERAL),
}
ONE_FORMS = {
    "a.csv.gz": gzip.compress(table(ONE).encode()),
    "a.CSV.BZ2": bz2.compress(table(ONE).encode("utf-16")),
    "a.jsonl.xz": lzma.compress(lines({"text": t, "label": s} for t, s in ONE).encode()),
    "array.jsonl": json.dumps([{"text": t, "label": s} for t, s in ONE]),
    "indented.jsonl": json.dumps([{"text": t, "label": s} for t, s in ONE], indent=1),
    "label-first.txt": "".join(f"{label} {text}\n" for text, label in ONE),
    "comma.txt": "".join(f"__label__{label} , {text}\n" for text, label in ONE),
    "quoted.csv": table([(f"__label__{label}", text) for text, label in ONE], None),
    "marked-last.csv": table([(text, f"__label__{label}") for text, label in ONE]),
    "errors.csv": table([*ONE, ("no label was found", "#N/A")]),
    "scores.jsonl": lines({"text": t, "label": {"x": 0.3, "y": 0.3, s: 0.4}} for t, s in ONE),
    "prodigy.jsonl": lines(
        {"text": t, "label": s, "answer": a} for t, s in ONE for a in ("accept", "reject")
    ),
}


@pytest.mark.parametrize("name", SEVERAL_FORMS)
def test_several_labels_in_any_form(name):
    assert read(save(SEVERAL_FORMS[name], name)) == SEVERAL


@pytest.mark.parametrize("name", ONE_FORMS)
def test_one_label_in_any_form(name):
    assert read(save(ONE_FORMS[name], name)) == ONE


@pytest.mark.parametrize(
    "spell", [str, lambda v: f"[{'. '.join(map(str, v))}.]", lambda v: " ".join(map(str, v))]
)
def test_a_vector_marks_labels_by_position(spell):
    by_position = [(t, *(str("abc".index(name)) for name in s)) for t, *s in SEVERAL]
    assert read(save(cells(lambda labels: spell(flags(labels))))) == by_position


def test_a_mark_inside_a_name_is_no_separator_and_splitting_can_be_refused():
    rows = [(text, ("Arts, Culture", "C#", "C")[n % 3]) for n, text in enumerate(TEXTS)]
    assert read(save(table(rows))) == rows
    assert read(save(cells("|".join)), multi_label=False)[2][1:] == ("a|b",)


def test_a_test_file_is_split_as_its_training_file_was():
    save(table([("one", "b|c")]), "test.csv")
    settings = DataConfig(source=str(save(cells("|".join))), test="test.csv")
    assert read_parts(settings).test.target.labels == [("b", "c")]


def test_an_empty_list_among_single_labels_names_the_setting(caplog):
    path = save(lines({"text": t, "label": s} for t, *s in [*ONE, ("new",)]), "a.jsonl")
    assert len(read(path)) == 13
    assert "1 row has none (at 13)" in caplog.text
    assert "data.multi_label=false" in caplog.text
    assert read(path, multi_label=False) == ONE


def test_fasttext_with_quoted_line_breaks():
    path = save('__label__a "one\ntwo\n\nthree"\n__label__b "5 inch\n__label__a four\n', "a.txt")
    assert read(path) == [("one\ntwo\n\nthree", "a"), ('"5 inch', "b"), ("four", "a")]


def test_a_zip_of_one_table_and_the_limit_on_what_is_unpacked(monkeypatch):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/rows.json", json.dumps(ONE))
        archive.writestr("__MACOSX/._rows.json", "")
    assert read("a.zip") == ONE
    with pytest.raises(RnnError, match="Cannot read"):
        read(save(ONE_FORMS["a.csv.gz"][:-30], "cut.csv.gz"))
    monkeypatch.setattr(formats, "MAX_DATA_BYTES", 500)
    for path in (Path("a.zip"), save(ONE_FORMS["a.csv.gz"], "a.csv.gz")):
        assert path.stat().st_size < 500
        with pytest.raises(RnnError, match="over the limit of 500 bytes"):
            read(path)


def test_hugging_face_shards_with_class_names_and_a_secret_test_part(caplog):
    import datasets

    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["neg", "pos"])
    )
    Path("set/data").mkdir(parents=True)
    save("about", "set/README.md")
    shards = {
        "train-00000-of-00002": range(6),
        "train-00001-of-00002": range(6, 12),
        "test-00000-of-00001": [-1],
    }
    for name, rows in shards.items():
        columns = {
            "text": [TEXTS[n] for n in rows],
            "label": [n % 2 if n >= 0 else n for n in rows],
        }
        datasets.Dataset.from_dict(columns, features).to_parquet(f"set/data/{name}.parquet")
    assert read("set") == ONE
    assert "left out the test split" in caplog.text
    assert read("set", class_names=False)[0][1] == "0"


def test_a_workbook_with_merged_error_unsaved_and_hidden_cells(caplog):
    book = openpyxl.Workbook()
    rows = [
        ("My reviews",),
        ("text", "label"),
        ("one", "neg"),
        ("two",),
        ("x", "#N/A"),
        ("=A3", "pos"),
        ("three", "pos"),
    ]
    for row in rows:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B4")
    book.create_sheet("lookup").append(["a", "b"])
    book["lookup"].sheet_state = "hidden"
    book.save("a.xlsx")
    assert read("a.xlsx") == [("one", "neg"), ("two", "neg"), ("three", "pos")]
    assert "1 row with an error cell such as #N/A (at 5)" in caplog.text
    assert "formula that has no saved value" in caplog.text
    book.active["XFD1048576"] = "far"
    book.save("a.xlsx")
    with pytest.raises(RnnError, match="column XFD and row 1,048,576"):
        read("a.xlsx")


def test_ods_and_xls():
    import xlwt

    pd.DataFrame(ONE, columns=["text", "label"]).to_excel("a.ods", index=False)
    sheet = (book := xlwt.Workbook()).add_sheet("rows")
    for number, row in enumerate([("text", "label"), *ONE]):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    book.save("a.xls")
    assert read("a.ods") == read("a.xls") == ONE


def column(values):
    return "".join(f"{value}\n" for value in values)


BY_CLASS = sorted(ONE, key=lambda row: row[1])
NEG = column(TEXTS[::2])
POS = column(TEXTS[1::2])
LABELS = column(label for _, label in ONE)
LAYOUTS = {
    "parallel": ({"texts.txt": column(TEXTS), "labels.txt": LABELS, "README": "about"}, ONE, False),
    "parallel parts": (
        {
            f"{p}_{k}.txt": v
            for p in ("train", "test")
            for k, v in (("text", column(TEXTS)), ("labels", LABELS))
        }
        | {"mapping.txt": "0 neg"},
        ONE,
        True,
    ),
    "parallel folders": (
        {
            f"{p}/{k}": v
            for p in ("train", "test")
            for k, v in (("seq.in", column(TEXTS)), ("label", LABELS))
        },
        ONE,
        True,
    ),
    "class files": ({"neg.txt": NEG, "pos.txt": POS}, BY_CLASS, False),
    "class suffixes": ({"rt.neg": NEG, "rt.pos": POS}, BY_CLASS, False),
    "suffixed parts": (
        {
            f"20news-bydate-{p}/{s}/{n}": t
            for p in ("train", "test")
            for n, (t, s) in enumerate(ONE)
        },
        BY_CLASS,
        True,
    ),
    "suffixed files": ({"sms_train.csv": table(ONE), "sms_test.csv": table(ONE)}, ONE, True),
    "classes named like parts": (
        {"test-drive/1": "a", "train/1": "b", "train/2": "c"},
        [("a", "test-drive"), ("b", "train"), ("c", "train")],
        False,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_research_layout(name):
    files, rows, has_test = LAYOUTS[name]
    for file, content in files.items():
        Path("root", file).parent.mkdir(parents=True, exist_ok=True)
        save(content, f"root/{file}")
    assert read("root") == rows
    assert bool(read_source(Path("root"), DataConfig()).test) == has_test


def test_parallel_files_of_different_lengths():
    save(column(TEXTS[1:]), "a.text")
    save(LABELS, "a.labels")
    with pytest.raises(RnnError, match=r"has 11 lines, but a\.labels has 12"):
        read(".")


def test_json_with_a_list_for_each_part():
    parts = {"oos_val": ONE[:1], "train": ONE, "val": ONE[:2], "test": ONE[:3]}
    dataset = read_source(save(json.dumps(parts), "a.json"), DataConfig())
    assert list(map(len, (dataset.train, dataset.validation, dataset.test))) == [12, 2, 3]


def test_several_text_columns_are_joined_and_found_again(caplog):
    path = save(
        table(
            [(f"About my order {n}", *row) for n, row in enumerate(ONE)],
            ("subject", "body", "queue"),
        )
    )
    assert read(path) == ONE
    assert set_option("data.text", ["subject", "body"]) in caplog.text
    dataset = read_source(path, DataConfig(text=["subject", "body"]))
    assert dataset.train.texts[0] == f"About my order 0\n{TEXTS[0]}"
    new = save(table([("b", "s")], ("Body", "Subject")), "new.csv")
    assert list(read_inputs(new, DataConfig(), dataset.schema).inputs().texts) == ["s\nb"]


def test_an_id_is_no_test_label():
    save(table(enumerate(TEXTS), ("id", "text")), "test.csv")
    with pytest.raises(RnnError, match="lacks the training file's labels, 'label'"):
        read_parts(DataConfig(source=str(save(table(ONE))), test="test.csv"))


@pytest.mark.parametrize("first", [str, lambda n: ["ann", "bob", "cy"][n % 3] + "x" * n])
@pytest.mark.parametrize("place", [0, 2, 9])
def test_a_data_cell_never_becomes_the_header(first, place):
    texts = [*TEXTS[:place], "Question", *TEXTS[place:]]
    path = save(table([(first(n), text) for n, text in enumerate(texts)], ("who", "said")))
    assert list(read_inputs(path, DataConfig()).inputs().texts) == texts


def test_an_unclear_header_is_a_question_that_a_setting_answers():
    rows = [("Nothing else is like this", "rare"), *ONE]
    with pytest.raises(RnnError, match="is row 1 a header"):
        read(save(table(rows, None)))
    assert read("rows.csv", header=False) == rows
    assert read("rows.csv", header=True) == ONE
    assert read("rows.csv", header="2") == ONE[1:]
    assert read(save("a one, two\n", "b.csv"), format="label_first") == [("one, two", "a")]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1251", ["Стул очень понравился", "Лампа совсем не работает"]),
        ("cp949", ["정말 좋아요", "배송이 너무 느려요"]),
        ("big5", ["好吃的餐廳", "這家店的服務很差"]),
    ],
)
def test_other_encodings(encoding, texts):
    rows = list(zip(texts, "ab", strict=True)) * 3
    assert read(save(table(rows).encode(encoding))) == rows


def test_a_few_western_words_are_read_as_excel_saved_them():
    rows = [("café was good", "pos"), ("naïve – bad", "neg")]
    assert read(save(table(rows).encode("cp1252"))) == rows


def test_a_likely_misreading_is_the_first_warning():
    rows = [(f"{text} {n}", label) for n, (text, label) in enumerate(ONE * 4)] + [("odd", "pos.")]
    config = load_config("lstm", {"data.source": str(save(table(rows)))})
    splits = load_corpus(config.data)
    warnings = list(task_for(splits.labelled).formatter.label_warnings(splits.labelled))
    assert warnings[0].startswith("The label 'pos.' (1 row) looks like 'pos'")
    assert len(warnings) > 2


def test_stray_quotes_cost_each_line_a_bounded_number_of_readings(monkeypatch):
    reader = csv.reader
    lines_read = []
    monkeypatch.setattr(
        delimited.csv,
        "reader",
        lambda some, **how: reader((lines_read.append(0) or line for line in some), **how),
    )
    assert len(read(save("text,label\n" + 'a 5","pos\n' * 3000))) == 3000
    assert len(lines_read) < 10 * 3000


def test_a_line_of_very_many_cells_is_refused():
    with pytest.raises(RnnError, match="over the limit of 20,000 columns"):
        read(save("text,label\n" + "," * 200_000))
