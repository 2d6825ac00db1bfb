"""Whole jobs on mit-restaurant, beside spaCy and CRFsuite: tagging_speed.py DATA"""

import sys
import tempfile
import time
from pathlib import Path

from harness import (
    BASELINES,
    baseline_command,
    measure,
    parse_arguments,
    percent,
    print_header,
    print_row,
    rnn,
)

import rnn_cli

data, _ = parse_arguments(__doc__, "DATA")
train, test = (Path(data, "mit-restaurant", f"{part}.bio") for part in ("train", "test"))
print_header("Tagger", "Span F1", "Whole job, s", "Tokens a second")
with tempfile.TemporaryDirectory() as out:
    job = measure(rnn("train", "--data", train, "--test", test, "--out", out, "--json"))
    model = rnn_cli.load(out)
    texts = model.run.load_splits().test.texts
    model.predict(texts)
    started = time.perf_counter()
    model.predict(texts)
    speed = sum(len(text.split()) for text in texts) / (time.perf_counter() - started)
print_row("`rnn`", percent([job.json["test"]["span_f1"]]), f"{job.seconds:.0f}", f"{speed:,.0f}")
commands = {
    "CRFsuite": [sys.executable, BASELINES / "taggers.py", "crfsuite", train, test],
    "spaCy": baseline_command("taggers.py", "spacy", train, test),
}
for name, command in commands.items():
    job = measure(command)
    speed = job.json["tokens_per_second"]
    print_row(name, percent([job.json["span_f1"]]), f"{job.seconds:.0f}", f"{speed:,.0f}")
