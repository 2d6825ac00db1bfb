"""A guess must explain the whole file, and advice must work."""

import json
import random
import re
import shlex
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from click.testing import CliRunner

from rnn_cli.cli import rnn
from rnn_cli.config.schema import DataConfig
from tests import toy

REVIEWS = toy.reviews(60)
CHINESE = ["送餐很快，味道也不错", "等了两个小时，饭都凉了", "分量很足，下次还会再来"]
TRADITIONAL = ["送餐很快，味道也不錯", "等了兩個小時，飯都涼了", "分量很足，下次還會再來"]


def read(path, **settings):
    return toy.read_parts(DataConfig(source=str(path), **settings))


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("encoding", "texts", "english_rows"),
    [
        ("cp1252", ["the café was superb", "it’s dreadful – really", "£5 for a crème brûlée"], 0),
        ("gbk", CHINESE, 0),
        ("big5", TRADITIONAL, 0),
        ("gbk", CHINESE, 900),
    ],
)
def test_a_table_as_excel_saves_it_keeps_its_letters(encoding, texts, english_rows):
    own = [(f"{texts[row % 3]} {row}", ("pos", "neg")[row % 2]) for row in range(80)]
    rows = toy.reviews(english_rows) + own
    path = toy.write_csv(Path("rows.csv"), rows, encoding=encoding)
    assert read(path).train.texts[-80:] == [text for text, _ in own]


def test_one_damaged_byte_never_turns_utf8_into_another_script(cli):
    content = lines([("text", "label"), *((f"café {text}", label) for text, label in REVIEWS)])
    saved("rows.csv", content.encode() + b"a caf\xe9 too,pos\n")
    assert "line 62" in cli.error("preview", "--data", "rows.csv")


def test_parquet_columns_give_their_plain_values(cli):
    count = len(REVIEWS)
    columns = {
        "text": pa.array([text.encode() for text, _ in REVIEWS], pa.binary()),
        "label": [label for _, label in REVIEWS],
        "price": [Decimal("1.10") + row % 7 for row in range(count)],
        "share": pa.array([0.1 + row % 7 for row in range(count)], pa.float32()),
        "seen": pa.array([86_400 * 10**9 * (row % 9) + 1 for row in range(count)], "timestamp[ns]"),
    }
    pq.write_table(pa.table(columns), "rows.parquet")
    first = cli.json("preview", "--data", "rows.parquet", "--set=data.columns=all")["rows"][0]
    assert (first["text"], first["price"], first["share"]) == (REVIEWS[0][0], 1.1, 0.1)
    assert first["seen"].startswith("1970-01-01")


@pytest.mark.parametrize(
    "form", ["{name}-{year}", "{month:02}/{year}", "{month:02}.20{year}", "{year}年{month}月5日"]
)
def test_the_newest_months_are_the_test(form):
    names = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
    rng = random.Random(0)
    rows = [
        (f"y{year} {toy.nonsense(rng, 5)}", label, form.format(name=name, month=month, year=year))
        for year in range(21, 25)
        for month, name in enumerate(names, 1)
        for label in ("pos", "neg")
    ]
    rng.shuffle(rows)
    toy.write_csv(Path("rows.csv"), rows, ("text", "label", "date"))
    splits = toy.load_corpus(DataConfig(source="rows.csv", time="date"))
    assert {text[:3] for text in splits.test.texts} == {"y24"}


def test_a_header_rules_out_conllu():
    rows = [(n, text, label, *"abcdefg") for n, (text, label) in enumerate(REVIEWS, 1)]
    path = saved("rows.tsv", lines([("age", "text", "label", *"hijklmn"), *rows], "\t"))
    assert read(path).train.texts == [text for text, _ in REVIEWS]


def test_a_counter_that_restarts_is_no_group():
    rows = [(*row, n // 6, n % 6) for n, row in enumerate(toy.reviews(240))]
    path = toy.write_csv(Path("rows.csv"), rows, ("text", "label", "Dialogue_ID", "Utterance_ID"))
    assert read(path).schema.names("group") == ["Dialogue_ID"]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["yes", "no"] * 59 + ["-"] * 2, {"yes", "no"}), (["+", "-"] * 60, {"+", "-"})],
)
def test_a_rare_dash_is_no_label(labels, classes):
    rows = [(text, label) for (text, _), label in zip(toy.reviews(120), labels, strict=True)]
    found = read(toy.write_csv(Path("rows.csv"), rows)).train.target.labels
    assert {label for (label,) in found} == classes


def test_a_lone_quote_is_text_where_the_plain_split_gives_even_rows():
    rows = [(label, '"' * (n % 9 == 0) + text) for n, (text, label) in enumerate(REVIEWS)]
    path = saved("rows.tsv", lines([("label", "text"), *rows], "\t"))
    assert read(path).train.texts == [text for _, text in rows]


def test_a_spare_file_beside_train_and_test_is_never_passed_over(cli):
    for seed, name in enumerate(("train", "test", "devel")):
        saved(f"set/{name}.csv", lines([("text", "label"), *toy.reviews(40 + seed, seed)]))
    assert len(read("set").validation) == 42
    Path("set/devel.csv").rename("set/more.csv")
    assert "more.csv" in cli.error("preview", "--data", "set")


def test_a_list_of_lines_is_text(cli):
    rng = random.Random(0)
    poems = [
        {"title": toy.nonsense(rng, 1), "paragraphs": [toy.nonsense(rng, 4) for _ in range(2)]}
        for _ in range(60)
    ]
    saved("poems.json", json.dumps(poems))
    shown = cli.json("preview", "--data", "poems.json", "--config", "language_model")["rows"]
    whole = "".join(row["text"] for row in shown)
    assert poems[0]["paragraphs"][0] in whole
    assert not {*"[]'"} & {*whole}


@pytest.mark.parametrize("mark", "/|")
def test_a_tag_after_each_word(mark, cli):
    line = "昨天/o 陆知秋/nr 去了/o {}/ns 。/o\n".replace("/", mark)
    saved("rows.txt", "".join(line.format(f"第{n}镇") for n in range(40)))
    first = cli.json("preview", "--data", "rows.txt")["rows"][0]
    spans = {first["text"][e["start"] : e["end"]]: e["label"] for e in first["entities"]}
    assert spans == {"陆知秋": "nr", "第0镇": "ns"}


def test_a_table_for_each_class():
    Path("set").mkdir()
    for label in ("pos", "neg"):
        with xlsxwriter.Workbook(f"set/{label}.xlsx") as book:
            book.add_worksheet().write_column(0, 0, [t for t, own in REVIEWS if own == label])
    rows = read("set").train
    assert sorted(zip(rows.texts, rows.target.labels, strict=True)) == sorted(
        (text, (label,)) for text, label in REVIEWS
    )


def test_a_layout_that_is_not_read_gets_the_form_to_convert_to(cli):
    body = "".join(f'  <row label="{label}">{text}</row>\n' for text, label in REVIEWS)
    saved("rows.xml", f'<?xml version="1.0"?>\n<rows>\n{body}</rows>\n')
    message = cli("preview", "--data", "rows.xml", code=1).stderr
    assert "text,label" in message
    assert "--set" not in message


def awkward_table(rng):
    """Some of these read without help, and some cannot be read at all."""
    makers = [
        lambda n: toy.nonsense(rng, 6),
        lambda n: toy.nonsense(rng, 5),
        lambda n: rng.choice(["a", "b"]),
        lambda n: rng.choice(["red", "green", "blue"]),
        lambda n: n,
        lambda n: f"{rng.randint(1, 9)},{rng.randint(100, 999)}",
        lambda n: f"{rng.randint(1, 12):02}/{rng.randint(1, 12):02}/2024",
        lambda n: "x" * (n == 3),
        lambda n: "same",
    ]
    chosen = rng.sample(makers, rng.randint(1, 5))
    names = rng.sample(["v1", "Body", "note", "kind", "stars", "when", "my col", "评论"], 5)
    rows = [[make(n) for make in chosen] for n in range(60)]
    header = names[: len(chosen)] if rng.random() < 0.7 else None
    encoding = rng.choice(["utf-8", "utf-16", "gbk"])
    toy.write_csv(Path("rows.csv"), rows, header, encoding, delimiter=rng.choice(",;\t|"))


def test_every_setting_that_a_refusal_offers_works():
    tried = 0
    for seed in range(60):
        awkward_table(random.Random(seed))
        asked = CliRunner().invoke(rnn, ["preview", "--data=rows.csv"], catch_exceptions=False)
        message = asked.stderr.partition("Error:")[2]
        for advice in re.findall(r"--set .*", message):
            command = ["preview", "--data=rows.csv", *shlex.split(advice)]
            answer = CliRunner().invoke(rnn, command, catch_exceptions=False)
            assert answer.exit_code == 0, (seed, message, answer.stderr)
            tried += 1
    assert tried >= 10


def test_a_question_lists_only_plausible_columns_with_a_sample_of_each(cli):
    rng = random.Random(0)
    rows = [(text, rng.choice("ab"), rng.choice("yz"), "", "same") for text, _ in REVIEWS]
    toy.write_csv(Path("rows.csv"), rows, ("Body", "first", "second", "spilt", "fixed"))
    message = cli("preview", "--data", "rows.csv", code=1).stderr.partition("Error:")[2]
    assert re.search(r"first.*'[ab]'(.|\n)*second.*'[yz]'", message)
    assert "spilt" not in message
    assert "fixed" not in message


def test_a_closing_total_makes_no_class(cli):
    flags = [(text, int(label == "pos")) for text, label in toy.reviews(60)]
    found = cli.json("preview", "--data", toy.write_csv(Path("sum.csv"), [*flags, ("Total", 30)]))
    assert (found["task"], found["data"]["left_out"]) == ("binary", 1)
