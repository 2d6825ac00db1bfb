"""Start-up, scoring, explaining and serving: python benchmarks/inference.py LSTM BEST

LSTM and BEST are IMDB runs of lstm.yaml and best.yaml.
"""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import (
    Measured,
    baseline_command,
    measure,
    parse_arguments,
    print_header,
    print_row,
    rnn,
    write_imdb,
)

import rnn_cli

TEXT = "A wonderful film, though the ending drags"
CLIENTS = 32
SERVING_SECONDS = 30
REMOVED_WORDS = 5


def median_of(count: int, command: list[object], expect: int = 0) -> Measured:
    return sorted((measure(command, expect) for _ in range(count)), key=lambda m: m.seconds)[
        count // 2
    ]


def processes(lstm: str, best: str, data: Path) -> None:
    def row(name: str, run: Measured) -> None:
        print_row(name, f"{run.seconds:.2f}", f"{run.megabytes:.0f}")

    print_header("Whole process", "Seconds", "MB")
    (data / "two.txt").write_text(f"{TEXT}\n{TEXT}\n")
    row("`rnn --help`", median_of(5, rnn("--help")))
    row("`rnn tokenize`, two lines", median_of(5, rnn("tokenize", data / "two.txt")))
    row("a config error", median_of(5, rnn("train", "--config", "lstm", model__cell="x"), 1))
    row("`import keras`", median_of(3, [sys.executable, "-c", "import keras"]))
    for name, run in (("lstm.yaml", lstm), ("best.yaml", best)):
        row(
            f"`rnn predict --text`, {name}",
            median_of(5, rnn("predict", "--run", run, "--text", TEXT)),
        )

    test = data / "test.jsonl"
    stock_keras = measure(baseline_command("keras_scoring.py", lstm, test))
    row(
        f"25,000 reviews, stock Keras (accuracy {stock_keras.json['accuracy']:.4f})",
        stock_keras,
    )
    command = rnn("evaluate", "--run", lstm, "--data", test, "--json")
    ours = measure(command)
    row(f"25,000 reviews, `rnn evaluate` (accuracy {ours.json['accuracy']:.4f})", ours)


def explanations(runs: dict[str, str], data: Path) -> None:
    texts = [json.loads(line)["text"] for line in (data / "test.jsonl").read_text().splitlines()]
    print_header("Run", "Fall, top words out", "Fall, random words out", "Longest review, s")
    for name, run in runs.items():
        classifier = rnn_cli.load(run)
        rng = np.random.default_rng(0)
        falls = []
        for before in classifier.predict(texts[::500], explain=True):
            words = before["explanation"]
            label = before["label"]
            top = np.argsort([word["weight"] for word in words])[-REMOVED_WORDS:]
            chosen = (top, rng.choice(len(words), REMOVED_WORDS, replace=False))
            after = classifier.predict(
                [without(before["text"], [words[n] for n in c]) for c in chosen]
            )
            falls.append(
                [before["probabilities"][label] - new["probabilities"][label] for new in after]
            )
        started = time.perf_counter()
        classifier.predict([max(texts, key=len)], explain=True)
        seconds = time.perf_counter() - started
        print_row(name, *(f"{fall:.3f}" for fall in np.mean(falls, axis=0)), f"{seconds:.1f}")


def without(text: str, words: list[dict]) -> str:
    for word in sorted(words, key=lambda word: -word["start"]):
        text = f"{text[: word['start']]} {text[word['end'] :]}"
    return text


def serving(run: str) -> None:
    def client(_: int) -> list[tuple[float, int]]:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        answers = []
        while (started := time.perf_counter()) < end:
            connection.request("POST", "/predict", json.dumps({"texts": [TEXT]}).encode())
            response = connection.getresponse()
            response.read()
            answers.append((time.perf_counter() - started, response.status))
        return answers

    command = list(map(str, rnn("serve", "--run", run, "--port", 0)))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[0])
            end = time.perf_counter() + SERVING_SECONDS
            with ThreadPoolExecutor(CLIENTS) as pool:
                seconds, statuses = np.concatenate(list(pool.map(client, range(CLIENTS)))).T
        finally:
            server.terminate()
    print_header("Clients", "Requests/s", "Median, ms", "p99, ms", "Errors")
    latencies = (f"{1000 * quantile:.0f}" for quantile in np.quantile(seconds, [0.5, 0.99]))
    print_row(CLIENTS, f"{len(seconds) / SERVING_SECONDS:.0f}", *latencies, np.sum(statuses != 200))


if __name__ == "__main__":
    *runs, _ = parse_arguments(__doc__, "LSTM", "BEST")
    lstm, best = map(str, runs)
    with tempfile.TemporaryDirectory() as scratch:
        data = write_imdb(Path(scratch))
        processes(lstm, best, data)
        explanations({"lstm.yaml": lstm, "best.yaml": best}, data)
    serving(lstm)
