"""Training speed on IMDB beside plain Keras and PyTorch: python benchmarks/speed.py [MODEL]..."""

import json
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
from harness import (
    Measured,
    baseline_command,
    measure,
    new_folder,
    parse_arguments,
    print_header,
    print_row,
    rnn,
    write_imdb,
)

from rnn_cli.config.loading import load_config
from rnn_cli.config.model_spec import CELLS
from rnn_cli.text.tokenizer import RegexTokenizer

# The config, its units, and the epochs: the slow one gets only the two that a timing needs.
MODELS = {
    "lstm": ("lstm", 16, 3),
    "simple_rnn": ("simple_rnn", 16, 3),
    "gru": ("gru", 16, 3),
    "bidirectional": ("bidirectional", 16, 3),
    "lstm-128": ("lstm", 128, 2),
}
# An epoch of about a second is too short to average out a shared machine's noise.
FUSED_RUNS = 5


def blas_gflops(size: int = 3000) -> float:
    matrix = np.ones((size, size), np.float32)
    best = np.inf
    for _ in range(4):
        started = time.perf_counter()
        matrix @ matrix
        best = min(best, time.perf_counter() - started)
    return 2 * size**3 / best / 1e9


def real_tokens(file: Path) -> int:
    split = RegexTokenizer(load_config("lstm").tokenizer)
    return sum(len(split(json.loads(line)["text"])[:600]) for line in file.read_text().splitlines())


def epoch_seconds(run: Measured) -> float:
    return fmean(epoch["seconds"] for epoch in run.json["history"][1:])


def compare(name: str, data: Path, passes: int) -> None:
    """`passes` counts an epoch's real tokens: three for each in training, one in validation."""
    config, units, epochs = MODELS[name]
    model = load_config(config).model
    _, gates, _ = CELLS[model.cell]
    gigaflop = 2 * passes * model.directions * gates * units * (32 + units) / 1e9
    shape = (data, model.cell, units, model.directions, epochs)

    def ours(**settings: object) -> list[object]:
        command = ("train", "--config", config, "--out", new_folder(data), "--json")
        return rnn(*command, **{"model__units": units, "training__epochs": epochs} | settings)

    measure(ours(training__epochs=1, model__units=16))  # warms the caches
    commands = {
        "plain Keras": [baseline_command("plain_keras.py", *shape)],
        "`rnn`": [ours() for _ in range(FUSED_RUNS)],
        "PyTorch": [baseline_command("pytorch.py", *shape)],
        "plain Keras, `jit_compile`": [baseline_command("plain_keras.py", *shape, "jit")],
    }
    if units > 16:  # minutes more, for a row that the small models already have
        del commands["plain Keras, `jit_compile`"]
    if name == "lstm":  # the same batches without the kernels, to tell the two gains apart
        commands["`rnn`, `engine: keras`"] = [ours(training__engine="keras")]
    plain = None
    for contender, repeats in commands.items():
        run = sorted(map(measure, repeats), key=epoch_seconds)[len(repeats) // 2]
        epoch = epoch_seconds(run)
        plain = plain or epoch
        figures = (
            f"{epoch:.2f}",
            f"{plain / epoch:.1f}×",
            f"{run.seconds:.1f}",
            f"{run.megabytes:.0f}",
        )
        accuracy = f"{run.json['test']['accuracy']:.4f}"
        print_row(
            f"{name}, {epochs} epochs", contender, *figures, accuracy, f"{gigaflop / epoch:.0f}"
        )


if __name__ == "__main__":
    (wanted,) = parse_arguments(__doc__, parts=MODELS)
    with tempfile.TemporaryDirectory() as scratch:
        data = write_imdb(Path(scratch))
        passes = 3 * real_tokens(data / "train.jsonl") + real_tokens(data / "validation.jsonl")
        print(f"A large BLAS product: {blas_gflops():.0f} GFLOP/s")
        print_header(
            "Model", "Trained by", "s/epoch", "Speed", "Whole, s", "MB", "Accuracy", "GFLOP/s"
        )
        for name in wanted or MODELS:
            compare(name, data, passes)
