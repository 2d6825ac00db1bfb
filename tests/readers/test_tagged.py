"""Each published form of tagged text gives the same texts and spans."""

import json
from pathlib import Path

import pytest

from rnn_cli import RnnError
from rnn_cli.config.schema import DataConfig
from tests import toy
from tests.toy import load_corpus, read_parts

TEXTS = ["fly to New York today", "Ada left"]
SPANS = [((7, 15, "LOC"), (16, 21, "DAY")), ((0, 3, "PER"),)]
SCHEMES = {
    "BIO": ["O O B-LOC I-LOC B-DAY", "B-PER O"],
    "IOB1": ["O O I-LOC I-LOC I-DAY", "I-PER O"],
    "BIOES": ["O O B-LOC E-LOC S-DAY", "S-PER O"],
}


def columns(scheme="BIO", line="{} {}", between="\n"):
    return between.join(
        "".join(line.format(*pair) + "\n" for pair in zip(text.split(), tags.split(), strict=True))
        for text, tags in zip(TEXTS, SCHEMES[scheme], strict=True)
    )


def lines(make):
    rows = map(make, TEXTS, SPANS, SCHEMES["BIO"])
    return "".join(json.dumps(row) + "\n" for row in rows)


def offsets(spans):
    return [{"start": start, "end": end, "label": label} for start, end, label in spans]


def label_studio():
    def task(text, spans):
        values = [{"start": s, "end": e, "text": text[s:e], "labels": [n]} for s, e, n in spans]
        return {
            "data": {"text": text},
            "annotations": [{"id": 1, "result": [{"value": v} for v in values]}],
        }

    return json.dumps(list(map(task, TEXTS, SPANS)))


FILES = {
    **{f"{scheme}.conll": columns(scheme) for scheme in SCHEMES},
    "tag-first.bio": columns(line="{1}\t{0}"),
    "tab-breaks.txt": columns(line="{}\t{}", between="\t\n"),
    "conll2003.txt": "-DOCSTART- -X- -X- O\n\n" + columns(line="{} NN I-NP {}"),
    "windows.conll": "\ufeff" + columns(between="\n\n").replace("\n", "\r\n"),
    "titled.conll": "My tagged sentences\n\n" + columns(),
    "token-rows.csv": "word,tag\n" + columns(line="{},{}", between=",\n"),
    "token-ids.csv": "id,word,tag\n1,fly,O\n2,to,O\n3,New,B-LOC\n4,York,I-LOC\n5,today,B-DAY\n,,\n"
    "1,Ada,B-PER\n2,left,O\n",
    "doccano.jsonl": lines(lambda text, spans, _: {"id": 1, "text": text, "label": spans}),
    "prodigy.jsonl": lines(
        lambda text, spans, _: {"text": text, "spans": offsets(spans), "answer": "accept"}
    ),
    "hub.jsonl": lines(lambda text, _, tags: {"tokens": text.split(), "ner_tags": tags.split()}),
    "cluener.json": lines(
        lambda text, spans, _: {
            "text": text,
            "label": {n: {text[s:e]: [[s, e - 1]]} for s, e, n in spans},
        }
    ),
    "studio.json": label_studio(),
    "nlu.yml": "nlu:\n- intent: go\n  examples: |\n    - fly to [New York](LOC) [today](DAY)\n"
    '    - [Ada]{"entity": "PER"} left\n',
}


def read(name, content=None):
    if content is not None:
        Path(name).write_bytes(content.encode())
    return read_parts(DataConfig(source=name)).train


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_spans(name):
    rows = read(name, FILES[name])
    assert (rows.texts, rows.target.spans) == (TEXTS, SPANS)


def test_a_folder_of_slots_has_intents_too():
    Path("set").mkdir()
    for name, content in {"seq.in": TEXTS, "seq.out": SCHEMES["BIO"], "label": "ab"}.items():
        Path("set", name).write_text("\n".join(content) + "\n")
    rows = read("set")
    assert (rows.texts, rows.target.spans, rows.target.intents.labels) == (
        TEXTS,
        SPANS,
        [("a",), ("b",)],
    )


def test_chinese_is_joined_without_spaces_and_a_space_may_be_a_token():
    rows = read("a.bmes", "在 O\n北 B-LOC\n京 M-LOC\n市 E-LOC\n  O\n2 O\n\n张 S-PER\n说 O\n")
    assert (rows.texts, rows.target.spans) == (
        ["在北京市 2", "张说"],
        [((1, 4, "LOC"),), ((0, 1, "PER"),)],
    )


def test_conllu_gives_each_word_its_part_of_speech():
    words = [("1-2", "cannot", "_"), ("1", "can", "AUX"), ("2", "not", "PART")]
    body = "".join(f"{n}\t{word}\t{word}\t{tag}" + "\t_" * 6 + "\n" for n, word, tag in words)
    rows = read("a.conllu", f"# text = cannot\n{body}")
    assert (rows.texts, rows.target.spans) == (["can not"], [((0, 3, "AUX"), (4, 7, "PART"))])


@pytest.mark.parametrize(
    ("spans", "problem"),
    [
        ([[0, 8, "A"], [4, 8, "B"]], "overlap"),
        ([[0, 99, "A"]], "do not lie in its text"),
        ([{"start": 1, "end": 4, "text": "Ada", "label": "A"}], "hold 'da ', not 'Ada'"),
    ],
)
def test_a_faulty_span_is_named_with_its_row(spans, problem):
    rows = [{"text": "Ada left", "label": own} for own in ([[0, 3, "A"]], spans)]
    with pytest.raises(RnnError, match=f"row 2: .*{problem}"):
        read("a.jsonl", "\n".join(map(json.dumps, rows)))


def token_rows(ner="B-PER", word="left"):
    rows = "".join(f"{n},Ada,B-PER,B-NP\n{n},went,O,B-VP\n{n},.,O,O\n" for n in range(20))
    Path("t.csv").write_text(f"sentence_id,word,ner,chunk\n{rows}20,Ada,{ner},O\n20,{word},O,O\n")
    return read_parts(DataConfig(source="t.csv", label="ner")).train


def test_token_rows_take_the_named_tags_and_survive_an_odd_token():
    rows = token_rows(word="10 000")
    assert set(rows.target.spans) == {((0, 3, "PER"),)}
    assert rows.texts[-1] == "Ada 10 000"


@pytest.mark.parametrize("tag", ["", "PER"])
def test_an_odd_tag_among_token_rows_is_named(tag):
    with pytest.raises(RnnError, match="row 62: expected a tag"):
        token_rows(ner=tag)


def test_tags_without_a_type_make_whole_spans():
    rows = read("bare.conll", "Ann\tB\nLee\tI\nsaw\tO\nAda\tB\n\n" * 6)
    assert rows.target.spans[0] == ((0, 7, "entity"), (12, 15, "entity"))


def test_comments_are_passed_over():
    word = "1\tGo\tgo\tVERB\t_\t_\t0\troot\t_\t_\n"
    assert read("a.conllu", "# newdoc\n# newpar\n" + f"{word}\n" * 20).texts == ["Go"] * 20
    rasa = "nlu:\n- intent: greet  # hellos\n  examples: |\n    - hi\n"
    assert read("nlu.yml", rasa).target.labels == [("greet",)]


def test_files_with_and_without_intents_are_not_mixed():
    rows = [{"text": f"to {n}", "entities": [[0, 2, "x"]]} for n in range(20)]
    toy.write_jsonl(Path("a.jsonl"), [row | {"intent": "ab"[n % 2]} for n, row in enumerate(rows)])
    toy.write_jsonl(Path("b.jsonl"), rows)
    with pytest.raises(RnnError, match="20 have none"):
        load_corpus(DataConfig(source="a.jsonl", extra=["b.jsonl"]))
