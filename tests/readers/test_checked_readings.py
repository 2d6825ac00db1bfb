"""A reading is accepted only if the file bears it out. Otherwise the message gives a way on."""

import json
import random
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnn_cli import RnnError
from rnn_cli.config.loading import load_config, parse_overrides
from rnn_cli.config.schema import DataConfig
from rnn_cli.readers.tagged.offsets import OFFSET_CONVENTIONS
from tests import toy
from tests.toy import read_parts

WORDS = ["we", "met", "near", "on", "day", "17", "café", "🙂", "🎉🎉", ",", "Ann", "Lee", "Oslo"]


def read(name, content=None, **keys):
    if content is not None:
        Path(name).write_bytes(content.encode())
    return read_parts(DataConfig(source=name, **keys)).train


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def entities(rows):
    return [
        [(text[start:end], label) for start, end, label in spans]
        for text, spans in zip(rows.texts, rows.target.spans, strict=True)
    ]


def advised(message):
    """The settings that a shell would pass on, if the advice were pasted into it."""
    words = [
        shlex.split(option)[1]
        for option in re.findall(r"""--set (?:'[^']*'|"[^"]*"|[\w.=]*\w)""", message)
    ]
    return [load_config(None, parse_overrides([word])).data for word in words]


def written(words, first, stop, way):
    unit, _, inclusive = way.partition("_")
    size = len if unit == "characters" else lambda text: len(text.encode("utf-16-le")) // 2
    start = size("".join(f"{word} " for word in words[:first]))
    end = size(" ".join(words[:stop]))
    if unit == "tokens":
        start, end = first, stop
    return [start, end - bool(inclusive), "X"]


@settings(max_examples=120)
@given(st.sampled_from(OFFSET_CONVENTIONS), st.integers(0, 10**6))
def test_random_spans_come_back_in_each_way_of_counting(way, seed):
    rng = random.Random(seed)
    rows = []
    expected = []
    for _ in range(30):
        words = rng.choices(WORDS, k=12)
        first = rng.randrange(10)
        stop = first + rng.randint(1, 3)
        words[first] = words[stop - 1] = rng.choice(["Bexa", "Yara", "pho"])
        rows.append({"text": " ".join(words), "entities": [written(words, first, stop, way)]})
        expected.append([(" ".join(words[first:stop]), "X")])
    assert entities(read("a.jsonl", as_lines(rows))) == expected


def test_chinese_offsets_that_fit_two_ways_are_shown_both_ways():
    rows = as_lines([{"text": f"他在北京住了{n}年", "entities": [[2, 3, "LOC"]]} for n in range(9)])
    with pytest.raises(RnnError, match=r"\[北\]京.*\[北京\]") as refusal:
        read("a.jsonl", rows)
    ways = [settings.offsets for settings in advised(str(refusal.value))]
    assert [entities(read("a.jsonl", offsets=way))[0][0][0] for way in ways] == ["北", "北京"]


def test_shifted_spans_are_refused_without_advice_to_read_characters():
    rows = as_lines(
        [{"text": f"we met Varnholm on day {n}", "entities": [[9, 17, "X"]]} for n in range(9)]
    )
    with pytest.raises(RnnError, match="inside a word") as refusal:
        read("a.jsonl", rows)
    assert "tokenizer.level" not in str(refusal.value)


def test_a_later_file_that_fits_two_ways_is_read_as_the_first():
    Path("a.jsonl").write_text(as_lines([{"text": "他在京", "entities": [[2, 2, "LOC"]]}]))
    Path("b.jsonl").write_text(as_lines([{"text": "他在北京住", "entities": [[2, 3, "LOC"]]}]))
    assert entities(read_parts(DataConfig(source="a.jsonl", test="b.jsonl")).test) == [
        [("北京", "LOC")]
    ]


def test_a_cell_keeps_its_carriage_returns():
    toy.write_csv(
        Path("a.csv"), [("Hi,\r\n\r\nto Oslo", '[[10, 14, "city"]]')], ("text", "entities")
    )
    rows = read("a.csv")
    assert (rows.texts, entities(rows)) == (["Hi,\r\n\r\nto Oslo"], [[("Oslo", "city")]])


@pytest.mark.parametrize(
    "row",
    [
        {"text": "to New York", "entities": [{"span": [3, 11], "type": "city"}]},
        {
            "content": "to New York",
            "annotation": [
                {"label": ["city"], "points": [{"start": 3, "end": 10, "text": "New York"}]}
            ],
        },
        {"tokens": ["to", "New", "York"], "entities": [{"start": 1, "end": 3, "type": "city"}]},
        ["to New York", {"entities": [[3, 11, "city"]]}],
    ],
)
def test_other_shapes_of_offsets(row):
    assert entities(read("a.json", json.dumps({"rows": [row] * 3})))[0] == [("New York", "city")]


def sentences(*tags, line="{}\t{}"):
    pairs = zip(["we", "met", "Ann", "Lee", "today"], tags, strict=True)
    return ("".join(line.format(*pair) + "\n" for pair in pairs) + "\n") * 8


@pytest.mark.parametrize(
    "tags", ["O O PER PER O", "O O PER-B PER-I O", "- - B-PER I-PER -", "O O B-PER L-PER O"]
)
def test_each_known_scheme_gives_the_whole_entity(tags):
    assert entities(read("a.tsv", sentences(*tags.split())))[0] == [("Ann Lee", "PER")]
    numbered = "".join(
        f"{n},{line}\n"
        for n in range(8)
        for line in sentences(*tags.split(), line="{},{}").split()[:5]
    )
    if "O" in tags:
        assert entities(read("a.csv", f"sentence_id,word,tag\n{numbered}"))[0] == [
            ("Ann Lee", "PER")
        ]


@pytest.mark.parametrize(
    "tags", ["Tag=O Tag=O Tag=B-PER Tag=I-PER Tag=O", "O O B-PER PER-I O", "O O 1 2 O"]
)
def test_nothing_unrecognised_becomes_a_type(tags):
    with pytest.raises(RnnError, match=r"expected (tags of one scheme|2 columns)"):
        read("a.conll", sentences(*tags.split()))


def test_a_sentence_with_untagged_tokens_is_left_out(caplog):
    rows = read("a.conll", sentences("O", "O", "B-PER", "I-PER", "O") + "Bob\t-\nleft\tO\n")
    assert len(rows) == 8
    assert "in which some tokens have no tag" in caplog.text


def test_tables_are_not_taken_for_sentences_and_a_comment_may_hold_a_tab():
    cars = "".join(f"model{n}\t{'BSE'[n % 3]}-class\n" for n in range(30))
    assert read("a.tsv", f"text\tlabel\n{cars}").target.names == ("B-class", "E-class", "S-class")
    tagged = sentences("O", "O", "B-PER", "I-PER", "O")
    assert len(read("a.txt", f"# text = we\tmet\n#\tsource\t2009\n{tagged}")) == 8


def test_a_lone_quote_is_a_token():
    tokens = [('"', "O"), ("Ann", "B-PER"), ('"', "O"), ("left", "O")]
    body = "".join(f"{n}\t{token}\t{tag}\n" for n in range(5) for token, tag in tokens)
    assert read("a.tsv", f"sentence_id\twords\tlabels\n{body}").texts == ['" Ann " left'] * 5


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "何0\tB-PER\n青1\tI-PER\n来0\tO\n\n" * 5),
        ("a.tsv", "text_a\tlabel\n" + "何\x02青\x02来\tB-PER\x02I-PER\x02O\n" * 5),
    ],
)
def test_chinese_corpora(name, content):
    rows = read(name, content)
    assert (rows.texts[0], entities(rows)[0]) == ("何青来", [("何青", "PER")])


@pytest.mark.parametrize("other", ["B-NP B-VP B-NP I-NP B-NP", "O O O B-LOC O"])
def test_the_outer_entities_are_learnt_and_other_layers_named(other, caplog):
    tags = map("\t".join, zip(["O", "O", "B-PER", "I-PER", "O"], other.split(), strict=True))
    assert entities(read("a.tsv", sentences(*tags)))[0] == [("Ann Lee", "PER")]
    assert "column 3 has tags too" in caplog.text


def test_marked_lines_keep_their_commas():
    content = "".join(f"flight {n} to [Oslo](city), thanks\n" for n in range(9))
    assert read("a.txt", content).texts[0] == "flight 0 to Oslo, thanks"


def studio(*annotations, **data):
    results = [
        {"id": 1, "result": [{"from_name": "q", "value": v} for v in own]} for own in annotations
    ]
    return json.dumps([{"data": {"text": "Ann left", **data}, "annotations": results}] * 3)


def test_label_studio_gives_what_people_annotated(caplog):
    span = {"start": 0, "end": 3, "text": "Ann", "labels": ["PER"]}
    of_span = {"start": 0, "end": 3, "choices": ["female"]}
    rows = read("a.json", studio([span, of_span], entities=[[4, 8, "OLD"]], intent="old"))
    assert (entities(rows)[0], rows.target.intents.labels[0]) == ([("Ann", "PER")], ())
    assert "for single spans. Those answers are ignored" in caplog.text
    raters = studio(*([{"rating": stars}] for stars in (4, 4, 1)))
    assert read("b.json", raters, task="regression").target.labels == [3, 3, 3]


def test_rasas_roles_stay_apart_and_its_metadata_is_no_example():
    rows = read(
        "nlu.yml",
        "nlu:\n- intent: go\n  metadata:\n    tags:\n    - reviewed\n  examples: |\n"
        '    - from [Oslo]{"entity": "city", "role": "origin"}\n'
        "- intent: greet\n  examples:\n  - metadata: {mood: good}\n    text: |-\n      hello\n",
    )
    assert (rows.texts, entities(rows)) == (["from Oslo", "hello"], [[("Oslo", "city.origin")], []])


def test_answers_about_single_spans_are_refused():
    rows = [{"text": "Ann in Oslo", "spans": [span]} for span in ([0, 3, "PER"], [7, 11, "LOC"])]
    with pytest.raises(RnnError, match="each row judges one span"):
        read("a.jsonl", as_lines(rows))


def test_rows_that_nobody_reached_teach_nothing(caplog):
    spans = [[[0, 3, "PER"]] if n < 30 and n % 5 else [] for n in range(70)]
    rows = as_lines({"id": n, "text": f"Ann left {n}", "label": own} for n, own in enumerate(spans))
    assert len(read("a.jsonl", rows)) == 30
    assert "left out 40 rows that follow each other without any span" in caplog.text
    assert len(read("a.jsonl", multi_label=True)) == 70


def test_brat_is_refused_by_name():
    Path("set").mkdir()
    for name in ("0.txt", "0.ann", "1.txt", "1.ann"):
        Path("set", name).write_text("Ann left")
    with pytest.raises(RnnError, match="brat's format"):
        read("set")


def numbers(cells, name="a.csv", **keys):
    toy.write_csv(Path(name), [(f"text {n}", cell) for n, cell in enumerate(cells)])
    return read(name, **keys)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,012.81", "($20.50)", "-$3.25"], [1012.81, -20.5, -3.25]),
        (["1.012,81 €", "20,50 €", "3,25 €"], [1012.81, 20.5, 3.25]),
        (["13%", "7.5 %", "2.25%"], [13, 7.5, 2.25]),
        (["3,5", "4,5", "3"], [3.5, 4.5, 3]),
        (["[0.13]", "[0.5]", "[1]"], [0.13, 0.5, 1]),
    ],
)
def test_amounts_as_people_write_them(cells, expected):
    assert numbers(cells, task="regression").target.labels == expected
    if "€" not in cells[0]:
        assert numbers(cells).target.labels == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$1.50", "€2.25", "$3.75"], "Convert them to one unit"),
        (["13%", "0.13", "0.25"], "may or may not be one"),
        (["[0.78, 0.41]", "[0.13, 0.5]"], "a run predicts one"),
    ],
)
def test_amounts_that_cannot_be_learnt_are_refused(cells, message):
    with pytest.raises(RnnError, match=message):
        numbers(cells)


def test_one_odd_cell_cannot_flip_the_decimal_mark(caplog):
    cells = ["4,210", "25,654", "19,580", "782", "1,25"]
    with pytest.raises(RnnError, match="Only '1,25' would tell") as refusal:
        numbers(cells, task="regression")
    (settings,) = [own for own in advised(str(refusal.value)) if own.decimal_mark == "point"]
    rows = numbers(cells, task="regression", decimal_mark=settings.decimal_mark)
    assert rows.target.labels == [4210, 25654, 19580, 782]
    assert "such as '1,25'" in caplog.text


def test_one_decimal_mark_serves_all_files():
    numbers(["1.250,5", "2,25", "3,75"], task="regression")
    toy.write_csv(Path("b.csv"), [("more", "1.250")])
    assert read_parts(DataConfig(source="a.csv", test="b.csv")).test.target.labels == [1250]


def test_advice_to_join_columns_can_be_pasted(caplog):
    rows = [
        (
            f"a title of {n} words",
            f"the much longer text of this review, which has the number {n}",
            n % 2,
        )
        for n in range(9)
    ]
    toy.write_csv(Path("a.csv"), rows, ("Title", "Review Text", "label"))
    read("a.csv")
    assert advised(caplog.text)[0].text == ("Title", "Review Text")


def test_labels_may_be_joined_by_spaces_but_names_keep_theirs():
    joined = numbers(["billing", "shipping", "billing shipping"]).target
    assert joined.labels[-1] == ("billing", "shipping")
    assert not numbers(["good", "bad", "very good", "very bad"]).target.multi_label
