"""Encoders beside PyTorch: encoder_speed.py DATA [read|fine-tune]..."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    baseline_command,
    measure,
    parse_arguments,
    percent,
    print_header,
    print_row,
    rnn,
)

from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.encoders.opening import open_encoder
from rnn_cli.encoders.reading import read_vectors
from rnn_cli.system.onnx_builder import Graph, value_info
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.threads import run_in_threads

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
BASE = "sentence-transformers/all-mpnet-base-v2"
# The model, its layers that are read, and the set with how many of its texts.
READINGS = (
    (SMALL, 6, "cr", 3_000),
    (BASE, 8, "cr", 1_000),
    ("google-bert/bert-base-chinese", 8, "chnsenticorp", 200),
)


def peak_operations() -> float:
    """A second, on all cores, in one large product of bytes on onnxruntime and nothing else."""
    size = 1_024
    graph = Graph()
    kernel = np.random.default_rng(0).integers(-63, 64, (size, size), np.int8)
    graph("MatMulInteger", "x", kernel, name="y")
    # 2 and 6 are ONNX's numbers for uint8 and int32.
    x, y = (value_info(name, size, size, kind=kind) for name, kind in (("x", 2), ("y", 6)))
    model = OnnxModel(graph.serialize([x], [y]))
    inputs = np.ones((size, size), np.uint8)
    repeats = 400
    started = time.perf_counter()
    run_in_threads(lambda _: model("y", x=inputs), repeats)
    return 2 * size**3 * repeats / (time.perf_counter() - started)


def read(data: Path, scratch: Path) -> None:
    peak = peak_operations()
    print(f"\nThe peak is {peak / 1e9:,.0f} billion operations a second.")
    print_header("Model", "Layers", "Texts", "PyTorch", "`rnn`", "Speed", "Of the peak")
    for name, layers, source, count in READINGS:
        rows = pd.read_csv(data / source / "train.csv").drop_duplicates("text")
        rows = rows[rows["text"].str.len() < 250].sample(frac=1, random_state=0)[:count]
        rows.to_csv(scratch / "texts.csv", index=False)
        encoder = open_encoder(ModelFiles(name, "features.encoder"), [layers])
        ids = encoder.pieces.token_ids(encoder.pieces.tokenize_batch(list(rows["text"])))
        started = time.perf_counter()
        read_vectors(encoder, ids, cache=False)
        ours = len(ids.values) / (time.perf_counter() - started)
        job = measure(
            baseline_command("transformer.py", "read", name, layers, scratch / "texts.csv")
        )
        theirs = len(ids.values) / job.json["seconds"]
        operations = ours * layers * 2 * 12 * encoder.width**2  # of the dense layers alone
        speeds = f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.2f}×"
        print_row(name, layers, source, *speeds, f"{operations / peak:.0%}")


def fine_tune(data: Path, scratch: Path) -> None:
    train, test = (data / "cr" / f"{part}.csv" for part in ("train", "test"))
    options = ("--data", train, "--test", test, "--out", scratch / "run", "--json")
    ours = measure(rnn("train", "--config", "large", *options), RNN_CACHE_DIR=str(scratch))
    theirs = measure(baseline_command("transformer.py", "fine-tune", BASE, train, test))
    print_header("On CR", "Accuracy", "Whole job, s", "MB")
    jobs = {"`large.yaml`": (ours, ours.json["test"]), "Fine-tuning": (theirs, theirs.json)}
    for name, (job, scores) in jobs.items():
        print_row(name, percent([scores["accuracy"]]), f"{job.seconds:.0f}", f"{job.megabytes:.0f}")


if __name__ == "__main__":
    parts = {"read": read, "fine-tune": fine_tune}
    data, wanted = parse_arguments(__doc__, "DATA", parts=parts)
    for part in wanted or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](data, Path(folder))
