"""Ten times IMDB, and each limit under a cap: python benchmarks/scale.py [size|limits|kills]..."""

import csv
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import measure, new_folder, print_header, print_row, rnn, write_imdb

import rnn_cli

KILLS = 20
CAP = 'ulimit -v 3000000; exec timeout 10 "$@"'  # 3 GB of address space, and ten seconds


def write_reviews(scratch: Path, count: int) -> Path:
    """Each is half of one real review and half of another of its class, so that none repeats."""
    by_label: dict[str, list[str]] = {"neg": [], "pos": []}
    for name in ("train", "validation"):
        for row in map(json.loads, (scratch / f"{name}.jsonl").read_text().splitlines()):
            by_label[row["label"]].append(row["text"])
    rng, path = random.Random(0), scratch / f"{count}.csv"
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


def kills(scratch: Path) -> None:
    """A SIGKILL at a random moment of each run, from when its folder exists to its end."""
    data, texts = write_reviews(scratch, 1_500), ["a great film", "dull and long", ""]
    settings = {"embedding__size": 26, "model__units": 16, "tokenizer__max_length": 300}

    def start(out: Path) -> subprocess.Popen:
        command = rnn("train", "--config", "best", "--data", data, "--out", out, **settings)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(list(map(str, command)), **quiet)
        while not (out / "run.json").exists() and process.poll() is None:
            time.sleep(0.01)
        return process

    process, started = start(scratch / "unbroken"), time.perf_counter()
    process.wait()
    seconds, rng = time.perf_counter() - started, random.Random(0)
    expected = rnn_cli.load(scratch / "unbroken").predict(texts)
    print_header("Killed after, s", "Files left", "Same predictions")
    killed = 0
    while killed < KILLS:
        out, delay = new_folder(scratch), seconds * rng.random() ** 0.5  # late moments vary most
        process = start(out)
        time.sleep(delay)
        process.kill()
        if process.wait() == 0:  # it had finished first
            continue
        killed += 1
        left = " ".join(sorted(path.name for path in out.iterdir()))
        rnn_cli.train(resume=out)
        print_row(f"{delay:.1f}", left, rnn_cli.load(out).predict(texts) == expected)


if __name__ == "__main__":
    parts = {"size": size, "limits": limits, "kills": kills}
    with tempfile.TemporaryDirectory() as scratch:
        write_imdb(Path(scratch))
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
