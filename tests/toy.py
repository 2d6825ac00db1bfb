"""Small made-up data sets that a model learns in a few steps."""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.schema import Schema
from rnn_cli.readers import reading
from rnn_cli.readers.advice import read_with_checked_suggestions
from rnn_cli.readers.context import ReadContext
from rnn_cli.tasks import TASK_FACTORIES
from rnn_cli.tasks.classification.target import Classes

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files, signals or processes")
FILLER = "the film was a story about people and their town in winter with music".split()  # noqa: SIM905
WORDS = {"neg": ["awful", "boring", "dreadful"], "pos": ["great", "lovely", "superb"]}
TOPICS = {"card": ["card", "visa"], "loan": ["loan", "mortgage"], "fee": ["fee", "charge"]}
HOSTILE = '<script>window.hacked=1</script><img src=x onerror="window.hacked=1"> [red]\x1b[31m'
QUICK = {"training.epochs": 4, "training.batch_size": 16, "training.learning_rate": 0.02}
QUICK_FLAGS = [flag for key, value in QUICK.items() for flag in ("--set", f"{key}={value}")]
SMALL_LANGUAGE_MODEL = {
    "model.units": 32,
    "embedding.size": 32,
    "tokenizer.max_length": 8,  # shorter than a fable, so only a carried state can finish one
    "training.learning_rate": 0.03,
    "training.epochs": 6,
}


def sentence(rng, *keywords):
    words = [*rng.choices(FILLER, k=rng.randint(2, 9)), *keywords]
    rng.shuffle(words)
    return " ".join(words)


def nonsense(rng, words):
    """A text that is like no other."""
    return " ".join("".join(rng.choices("abcdefghiklmnoprstu", k=4)) for _ in range(words))


def reviews(count=240, seed=0, classes=WORDS):
    rng = random.Random(seed)
    names = list(classes)
    labels = [names[row % len(names)] for row in range(count)]
    return [(sentence(rng, *rng.choices(classes[label], k=2)), label) for label in labels]


def examples(rows):
    """From pairs of a text and its class."""
    return Examples.from_inputs(
        [text for text, _ in rows], Classes([(label,) for _, label in rows])
    )


def dataset(name, train, test=None):
    return Dataset(name, train, Schema(train.task), test=test)


def read_parts(settings, in_memory=None):
    def read(settings, most_rows):
        return reading.read_sources(
            ReadContext(settings, TASK_FACTORIES, max_rows=most_rows), in_memory
        )

    return read_with_checked_suggestions(read, settings)


def read_source(source, settings):
    return read_parts(settings, {"source": source})


def load_corpus(settings):
    return reading.load_splits(ReadContext(settings, TASK_FACTORIES))


def task_for(rows):
    return TASK_FACTORIES[rows.task].build_task(rows)


def write_csv(path, rows, header=("text", "label"), encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return path


def write_topics(path, count=300):
    rng = random.Random(0)
    lines = []
    for _ in range(count):
        labels = rng.sample(list(TOPICS), rng.randint(0, 2))
        text = sentence(rng, *(rng.choice(TOPICS[label]) for label in labels))
        lines.append(json.dumps({"text": text, "labels": labels}))
    path.write_text("\n".join(lines) + "\n")
    return path


def command(*arguments):
    return [sys.executable, "-m", "rnn_cli", *map(str, arguments)]


def without_wine_noise(stderr):
    """Wine has no graphics here, which onnxruntime reports."""
    return stderr.replace(b"Failed to create DXGI factory.\n", b"").replace(b"\r\n", b"\n")


def in_new_process(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, timeout=300, **options)


# For a browser: the lowest contrast of any text against what is painted behind it.
LOWEST_CONTRAST = """() => {
  const parse = (colour) => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
  const over = ([r, g, b, a], below) => [r, g, b].map((v, i) => a * v + (1 - a) * below[i]);
  const behind = (node) => node
    ? over(parse(getComputedStyle(node).backgroundColor), behind(node.parentElement))
    : matchMedia("(prefers-color-scheme: dark)").matches ? [18, 18, 18] : [255, 255, 255];
  const linear = (v) => v <= 10 ? v / 3294 : ((v / 255 + 0.055) / 1.055) ** 2.4;
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  return Math.min(...[...document.querySelectorAll("body *")]
    .filter((node) => [...node.childNodes].some((n) => n.nodeType === 3 && n.data.trim()))
    .map((node) => {
      const style = getComputedStyle(node), ground = behind(node);
      const ink = over(parse(node instanceof SVGElement ? style.fill : style.color), ground);
      return Math.max(light(ink) / light(ground), light(ground) / light(ink));
    }));
}"""


CITIES = ["Paris", "Oslo", "New York", "Cape Town", "北京"]
DAYS = ["Monday", "Friday", "next week"]


def trips(count=200, seed=0):
    """Rows with spans and an intent, as `rnn predict --json` would give them."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        intent = ("book", "cancel", "ask")[number % 3]
        text = f"{intent} {sentence(rng)}"
        entities = []
        for label, names in rng.sample([("city", CITIES), ("day", DAYS)], rng.randint(1, 2)):
            name = rng.choice(names)
            start = len(text) + 1
            entities.append({"start": start, "end": start + len(name), "label": label})
            text += f" {name} {rng.choice(FILLER)}"
        rows.append({"text": text, "entities": entities, "label": intent})
    return rows


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def in_node(script, *arguments):
    """What a module prints, with the packages of tests/node beside it."""
    modules = Path(__file__).parent / "node" / "node_modules"
    if not (shutil.which("node") and modules.is_dir()):
        pytest.skip("needs Node, and `npm install --prefix tests/node`")
    # Node looks for packages above the script, and Windows lets few users make a symbolic link.
    with tempfile.TemporaryDirectory(dir=modules) as folder:
        file = Path(folder, "script.mjs")
        file.write_text(script, "utf-8")
        command = ["node", "--liftoff-only", file, *arguments]  # compiles sooner
        return subprocess.check_output(command, encoding="utf-8", timeout=200)


MOODS = {"dreadful": -40.0, "boring": -15.0, "lovely": 10.0, "superb": 35.0}


def ratings(count=300, seed=0):
    """The number is the sum of two words' worth, and a little noise."""
    rng = random.Random(seed)
    pairs = [rng.choices(list(MOODS), k=2) for _ in range(count)]
    return [
        (sentence(rng, *pair), round(sum(map(MOODS.get, pair)) + rng.gauss(0, 4), 2))
        for pair in pairs
    ]


DISHES = ["soup", "bread", "cake", "tea", "rice", "fish"]


def orders(count=400, seed=0):
    """An order is urgent if its text names the dish in `aspect`, or if it is large and by mail."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        dish, other = rng.sample(DISHES, 2)
        row = {
            "id": number,
            "text": sentence(rng, dish),
            "aspect": rng.choice([dish, other, other]),
        }
        row |= {"channel": rng.choice(["mail", "phone"]), "amount": rng.randint(1, 999)}
        row["day"] = f"2025-03-{rng.randint(1, 28):02}"
        is_urgent = row["aspect"] == dish or (row["channel"] == "mail" and row["amount"] > 500)
        rows.append(row | {"label": "urgent" if is_urgent else "calm"})
    return rows


def write_rows(path, rows, **dialect):
    return write_csv(path, [list(row.values()) for row in rows], list(rows[0]), **dialect)


def fables(count=600, seed=0):
    """Lines whose last word is decided by their second."""
    rng = random.Random(seed)
    foods = {"cat": "fish", "dog": "bones", "Owl": "mice", "猫": "鱼"}
    animals = rng.choices(list(foods), k=count)
    return "".join(f"the {a} {rng.choice(['eats', 'likes'])} {foods[a]}.\n" for a in animals)
