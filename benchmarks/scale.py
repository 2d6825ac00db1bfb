"""Ten times IMDB, and each limit under a cap: python benchmarks/scale.py [size|limits|kills]..."""

import csv
import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import measure, new_folder, parse_arguments, print_header, print_row, rnn, write_imdb

import rnn_cli

KILLS = 100
KILLS_A_RUN = 17
CAP = 'ulimit -v 3000000; exec timeout 10 "$@"'  # 3 GB of address space, and ten seconds


def write_reviews(scratch: Path, count: int) -> Path:
    """Each is half of one real review and half of another of its class, so that none repeats."""
    by_label: dict[str, list[str]] = {"neg": [], "pos": []}
    for name in ("train", "validation"):
        for row in map(json.loads, (scratch / f"{name}.jsonl").read_text().splitlines()):
            by_label[row["label"]].append(row["text"])
    rng = random.Random(0)
    path = scratch / f"{count}.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for label in rng.choices(list(by_label), k=count):
            first, second = rng.sample(by_label[label], 2)
            writer.writerow([f"{first[: len(first) // 2]} {second[len(second) // 2 :]}", label])
    return path


def size(scratch: Path) -> None:
    files = {count: write_reviews(scratch, count) for count in (25_000, 250_000)}
    print_header("Config", "Reviews", "Epoch, s", "Whole, s", "MB")
    for config in ("lstm.yaml", "best.yaml"):
        for count, path in files.items():
            command = ("train", "--config", config, "--data", path, "--out", new_folder(scratch))
            run = measure(rnn(*command, "--json", training__epochs=1, training__refit=False))
            figures = (run.json["history"][-1]["seconds"], run.seconds, run.megabytes)
            print_row(f"`{config}`", f"{count:,}", *(f"{figure:.0f}" for figure in figures))


def limits(scratch: Path) -> None:
    def file(name: str, content: str) -> Path:
        (scratch / name).write_text(content)
        return scratch / name

    bomb = "a0: &a0 [x]\n" + "\n".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]" for n in range(9))
    file("b.yaml", "extends: a.yaml")
    rows = file("rows.csv", "text,label\n" + "".join(f"w{n} x{n},{n % 2}\n" for n in range(9000)))
    with (scratch / "huge.csv").open("w") as huge:
        huge.truncate(2_100_000_000)
    train = ("train", "--config", "lstm", "--out", scratch / "refused", "--data")
    cases = {
        "config size": rnn("configs", file("large.yaml", "#" * 50_000_000)),
        "YAML nesting": rnn("configs", file("deep.yaml", "a: " + "[" * 90_000)),
        "YAML aliases": rnn("configs", file("bomb.yaml", bomb)),
        "`extends` cycle": rnn("configs", file("a.yaml", "extends: b.yaml")),
        "layer width": rnn(*train, rows, model__units=10**6),
        "model size": rnn(*train, rows, model__units=[4096] * 4),
        "one-hot output": rnn("tokenize", rows, "--output", "one-hot"),
        "data file size": rnn(*train, scratch / "huge.csv"),
        "line length": rnn("tokenize", file("line.txt", "a" * 100_000_000)),
        "classes": rnn(*train, rows, data__label="text", data__text="label"),
    }
    print_header("Refusal", "Seconds", "MB", "Message")
    for name, command in cases.items():
        run = measure([shutil.which("bash"), "-c", CAP, "-", *command], expect=1)
        message = run.stderr.splitlines()[-1].replace(f"{scratch}/", "")
        print_row(name, f"{run.seconds:.1f}", f"{run.megabytes:.0f}", message[:110])


def killed_until_done(command: list[object], out: Path, seconds: float, seed: int) -> int:
    """Kills at a random moment and resumes, again and again. Returns the number of kills."""
    rng = random.Random(seed)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    count = 0
    while True:
        begun = (out / "run.json").exists()
        arguments = rnn("train", "--resume", out) if begun else [*command, "--out", out]
        process = subprocess.Popen(list(map(str, arguments)), **quiet)
        try:
            if process.wait(seconds * rng.random() if count < KILLS_A_RUN else None):
                sys.exit(f"{out} failed to resume")
            return count
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            count += 1


def kills(scratch: Path) -> None:
    """SIGKILLs at random moments of plain, encoder and distilling runs, resumed ones too."""
    data = write_reviews(scratch, 200)
    texts = ["a great film", "dull and long", ""]
    small = {"model__units": 16, "tokenizer__max_length": 12, "training__epochs": 4}
    commands = {
        "plain": rnn("train", "--config", "short_text", "--data", data, **small),
        "encoder": rnn("train", "--config", "pretrained", "--data", data, **small),
        "student": rnn("distill", "--run", scratch / "plain", **small),
    }
    print_header("Run", "Kills", "Runs", "With the unbroken run's predictions")
    for name, command in commands.items():
        seconds = measure([*command, "--out", scratch / name]).seconds
        expected = rnn_cli.load(scratch / name).predict(texts)
        killed = 0
        same = []
        while killed < KILLS / len(commands):
            killed += killed_until_done(
                command, out := new_folder(scratch), 0.9 * seconds, len(same)
            )
            same.append(rnn_cli.load(out).predict(texts) == expected)
        print_row(name, killed, len(same), sum(same))


if __name__ == "__main__":
    parts = {"size": size, "limits": limits, "kills": kills}
    (wanted,) = parse_arguments(__doc__, parts=parts)
    with tempfile.TemporaryDirectory() as scratch:
        write_imdb(Path(scratch))
        for name in wanted or parts:
            parts[name](Path(scratch))
