"""The docs say what the product does."""

import ast
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from rnn_cli.cli import rnn
from rnn_cli.config.loading import load_config
from rnn_cli.config.reference import reference_page
from rnn_cli.config.schema import KEYS, SECTIONS
from rnn_cli.readers import imdb
from rnn_cli.tasks.formatter import text_width
from tests import toy

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path for path in (*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md")))
}
NOT_KEYS = (
    *(".json", ".onnx", ".keras", ".safetensors"),
    *(".fit", ".predict", ".evaluate", ".pick", ".keras_model", ".encode", ".inspect"),
    *(".generate", ".targets"),
)


def text_of(name):
    return PAGES[name].read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(name), re.DOTALL)


def test_the_config_reference_is_current():
    assert text_of("config.md") == reference_page(), "run `make docs`"


@pytest.mark.parametrize("name", rnn.commands)
def test_each_command_has_examples_and_its_options_are_documented(name):
    command = rnn.commands[name]
    row = re.search(rf"^\| `rnn {name}\b.*", text_of("commands.md"), re.MULTILINE)[0]
    options = {own.opts[0] for own in command.params if isinstance(own, click.Option)}
    assert set(re.findall(r"`(--[\w-]+)`", row)) == options
    examples = re.findall(rf"rnn {name}\b([^>\n]*)", command.help)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


@pytest.mark.parametrize("name", PAGES)
def test_links_keys_and_configs_exist(name):
    prose = re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*`", "", text_of(name), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        page = PAGES[name].parent / target if target else PAGES[name]
        assert page.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    mentioned = re.findall(rf"`((?:{'|'.join(SECTIONS)})\.\w+)", text_of(name))
    assert {key for key in mentioned if not key.endswith(NOT_KEYS)} <= {*KEYS}
    for block in blocks(name, "yaml"):
        Path("example.yaml").write_text(block, "utf-8")
        load_config("example.yaml")


@pytest.mark.parametrize("name", ["README", "guide"])
def test_a_chinese_page_has_the_commands_of_the_english_one(name):
    def commands(page):
        return re.findall(r"(?:^|^\$ |\| `)rnn \w+(?: --\w+)?", text_of(page), re.MULTILINE)

    assert commands(f"{name}.zh.md") == commands(f"{name}.md")


@pytest.mark.parametrize(
    "name", [name for name in PAGES if blocks(name, "console") and ".zh." not in name]
)
@pytest.mark.slow
def test_the_documented_commands_run(name, cli, lstm_run, tmp_path, monkeypatch):
    """On toy data in place of IMDB, so only what does not depend on the data is compared."""
    examples = toy.examples(toy.reviews(60))
    monkeypatch.setattr(
        imdb, "load_imdb", lambda target, name: toy.dataset("imdb", examples, examples)
    )
    shutil.copytree(lstm_run, "runs/earlier")
    rows = toy.reviews(240)
    for part, file in enumerate(("reviews", "tickets", "labelled", "held-back")):
        toy.write_csv(tmp_path / f"{file}.csv", rows[60 * part : 60 * part + 60])
    toy.write_csv(tmp_path / "new.csv", [["superb"]], ["text"])
    toy.write_csv(tmp_path / "inbox.csv", [row[:1] for row in rows[120:180]], ["text"])
    toy.write_csv(tmp_path / "stars.csv", toy.ratings(60))
    toy.write_csv(tmp_path / "memory.csv", rows[:60])
    aspects = [(text, text.split()[0], label) for text, label in rows[:60]]
    toy.write_csv(tmp_path / "aspects.csv", aspects, ["text", "aspect", "label"])
    channels = ["mail", "phone", "chat"] * 20
    orders = [(*row, len(row[0]), channel) for row, channel in zip(rows, channels, strict=False)]
    toy.write_csv(tmp_path / "orders.csv", orders, ["text", "label", "amount", "channel"])
    for file in ("shakespeare.txt", "poems.txt"):
        Path(file).write_text("\n".join(text for text, _ in rows[:20]))
    shutil.copytree(ROOT / "examples", "examples")
    support = [(text, label, "" if label == "pos" else text[0] < "m") for text, label in rows[:60]]
    toy.write_csv(tmp_path / "support.csv", support, ["text", "sentiment", "reason"])
    in_tables = re.findall(r"\| `rnn (train --.*?)` \|", text_of(name))
    for step in "".join(blocks(name, "console")).split("$ rnn ")[1:] + in_tables:
        command, _, shown = step.partition("\n")
        result = cli(*shlex.split(command, comments=True))
        if command.startswith("tokenize") and shown:
            assert result.stdout == shown


@pytest.mark.slow
def test_the_notebook_page_runs(tmp_path, capsys):
    toy.write_csv(tmp_path / "reviews.csv", toy.reviews(120))
    names = {"__name__": "__main__"}
    for block in blocks("notebooks.md", "python"):
        exec(block, names)
    assert len(names["scores"]) == 3
    assert names["scores"].mean() > 0.9
    assert list(Path("logs/train").glob("events.out.tfevents.*"))
    assert list(names["pd"].read_csv("labelled-0.csv")["guess"]) == list(names["frame"]["guess"])


def test_shell_completion():
    asking = {"_RNN_COMPLETE": "bash_complete", "COMP_WORDS": "rnn train --re", "COMP_CWORD": "2"}
    assert toy.in_new_process(env=os.environ | asking).stdout == b"plain,--resume\n"


def test_one_statement_does_one_thing():
    """No `a, b = x, y` in the package."""
    for path in (ROOT / "rnn_cli").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
                assert not isinstance(node.value, ast.Tuple), f"{path}, line {node.lineno}"


def test_the_architecture_page_names_functions_that_exist():
    named = re.findall(r"`([\w/]+)\.py:([\w.]+)`", text_of("architecture.md"))
    assert len(named) > 10
    for module, name in named:
        assert pkgutil.resolve_name(f"rnn_cli.{module.replace('/', '.')}:{name}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [path.name for path in sorted(ROOT.glob("benchmarks/*.py")) if path.stem != "harness"]
)
def test_each_benchmark_has_a_help(name):
    shown = subprocess.check_output([sys.executable, ROOT / "benchmarks" / name, "--help"])
    assert shown.startswith(f"usage: {name}".encode())


@pytest.mark.parametrize(
    "path", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda path: path.name
)
def test_prose_is_wrapped_at_100_columns(path):
    """Markdown cannot wrap a table's row, an image or a command."""
    prose = re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)
    lines = [line for line in prose.splitlines() if not line.startswith(("|", "![", "<img", "$$"))]
    assert [line for line in lines if text_width(line) > 100] == []
