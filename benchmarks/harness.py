"""What the benchmarks share: measuring a whole process, and printing a table."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

SEEDS = (0, 1, 2)
PATHS = {
    "DATA": "the folder of data sets that docs/accuracy.md lists",
    "RUNS": "a folder for the trained runs",
    "LSTM": "a run of lstm.yaml on IMDB",
    "BEST": "a run of best.yaml on IMDB",
}
BASELINES = Path(__file__).parent / "baselines"
# A child's peak memory counts from its parent's, so a small process stands between the two.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def parse_arguments(description: str | None, *paths: str, parts: Iterable[str] = ()) -> list[Any]:
    """Returns the named paths, and then a list of any further words. It also gives `--help`.

    With `parts`, each word must be one of them.
    """
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    for name in paths:
        parser.add_argument(name, type=Path, help=PATHS[name])
    parser.add_argument("words", nargs="*", metavar="PART", help="what to run, as named above")
    *folders, words = vars(parser.parse_args()).values()
    if parts and (unknown := [word for word in words if word not in parts]):
        parser.error(f"unknown part {unknown[0]!r}; expected one of {', '.join(parts)}")
    return [*folders, words]


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout.splitlines()[-1])


def measure(command: Sequence[object], expect: int = 0, **environment: str) -> Measured:
    with tempfile.NamedTemporaryFile("r") as peak:
        launch = [sys.executable, "-IS", "-c", LAUNCHER, peak.name, *map(str, command)]
        started = time.perf_counter()
        done = subprocess.run(launch, capture_output=True, text=True, env=os.environ | environment)
        seconds = time.perf_counter() - started
        if done.returncode != expect:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
        return Measured(seconds, int(peak.read()) / 1e6, done.stdout, done.stderr)


def rnn(*arguments: object, **settings: object) -> list[object]:
    """`settings` become --set flags, with `__` for the dot."""
    flags = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    return [Path(sys.executable).with_name("rnn"), *arguments, *flags]


def whole_job(out: Path, config: str | None, **parts: Any) -> Measured:
    """Times `rnn train` on one of the sets below."""
    settings = {key: json.dumps(value) for key, value in parts.pop("overrides", {}).items()}
    flags = [f"--{name}={path}" for name, path in parts.items()]
    flags += [f"--config={config}"] if config else []
    return measure(rnn("train", *flags, "--out", out, "--json", **settings))


def baseline_command(script: str, *arguments: object) -> list[object]:
    """BASELINES_PYTHON may name another environment's Python, since the baselines need much."""
    return [os.environ.get("BASELINES_PYTHON", sys.executable), BASELINES / script, *arguments]


def new_folder(inside: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=inside))


def print_header(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def percent(scores: Iterable[float]) -> str:
    scores = [100 * score for score in scores]
    each = f" ({', '.join(f'{score:.1f}' for score in scores)})" * (len(scores) > 1)
    return f"{sum(scores) / len(scores):.2f}{each}"


def splits_of(source: object) -> Any:
    """The parts that `rnn train --data SOURCE` has."""
    from rnn_cli.config.schema import DataConfig
    from rnn_cli.readers.context import ReadContext
    from rnn_cli.readers.reading import load_splits
    from rnn_cli.tasks import TASK_FACTORIES

    return load_splits(ReadContext(DataConfig(source=str(source)), TASK_FACTORIES))


def write_imdb(folder: Path) -> Path:
    """The very rows that `rnn` uses, as JSON Lines, so that no baseline pays for unpacking them."""
    splits = splits_of("imdb")
    for name in ("train", "validation", "test"):
        rows = getattr(splits, name)
        with (folder / f"{name}.jsonl").open("w") as file:
            for text, (label,) in zip(rows.texts, rows.target.labels, strict=True):
                print(json.dumps({"text": text, "label": label}), file=file)
    return folder


def labelled_sets(data: Path) -> dict[str, dict[str, Path]]:
    """What `rnn_cli.train` takes for each of the short-text sets."""
    few = {
        f"{name}-10": {"data": data / name / "train-10.csv", "test": data / name / "test.csv"}
        for name in ("banking77", "clinc150")
    }
    whole = ("banking77", "clinc150", "trec", "thucnews", "waimai", "nlupp-banking")
    return few | {name: {"data": data / name} for name in whole}


def tagged_sets(data: Path) -> dict[str, dict[str, Path]]:
    names = ("mit-restaurant", "snips", "atis", "resume-zh", "cluener", "wnut17")
    sets = {name: {"data": data / name} for name in (*names, "ud-english-partut")}
    # CLUENER's test labels are not public, so papers score its `dev` split.
    sets["cluener"] = {"data": data / "cluener/train.json", "test": data / "cluener/dev.json"}
    return sets


def rated_sets(data: Path) -> dict[str, dict[str, Any]]:
    return {
        "sst5-ratings": {"data": data / "sst5", "overrides": {"data.task": "regression"}},
        "emobank": {"data": data / "emobank"},
    }


def paired_sets(data: Path) -> dict[str, dict[str, Any]]:
    names = ("sick", "stsb", "mrpc", "ocnli", "semeval14-restaurants")
    sets = {name: {"data": data / name} for name in names}
    # SICK has a second target, `relatedness`.
    sets["sick"]["overrides"] = {"data.label": "label"}
    return sets


def table_sets(data: Path) -> dict[str, dict[str, Any]]:
    settings = {
        "books": {"data.text": ["Title", "Synopsis"], "data.label": "log_price"},
        # Its test rows are drawn at random, so their hosts are not new.
        "airbnb-nyc": {"data.text": "name", "data.label": "log_price", "data.group": "none"},
        "clothing": {"data.text": ["Title", "Review Text"], "data.label": "Recommended IND"},
    }
    return {
        name: {"data": data / name, "overrides": own | {"data.columns": "all"}}
        for name, own in settings.items()
    }


def running_texts(data: Path) -> dict[str, dict[str, Any]]:
    # Published figures for Shakespeare are on `valid.txt`, so here that is the test set.
    shakespeare = data / "shakespeare"
    return {
        "shakespeare": {"data": shakespeare / "train.txt", "test": shakespeare / "valid.txt"},
        "names": {"data": data / "names"},
        "tang": {"data": data / "tang"},
        "ptb": {"data": data / "ptb", "overrides": {"tokenizer.level": "word"}},
    }


def all_sets(data: Path) -> dict[str, dict[str, Any]]:
    more = {name: {"data": data / name} for name in ("sst5", "cr", "chnsenticorp", "goemotions")}
    return labelled_sets(data) | tagged_sets(data) | rated_sets(data) | more


def trained(out: Path, config: str | None, seed: int, **arguments: Any) -> dict[str, Any]:
    """A run that is there already is used again, so that benchmarks can share their models."""
    import rnn_cli

    if (out / "run.json").exists():
        return rnn_cli.train(resume=out)
    overrides = {"training.seed": seed, **arguments.pop("overrides", {})}
    return rnn_cli.train(config, out=out, overrides=overrides, **arguments)


@contextmanager
def one_for_each_core() -> Iterator[ProcessPoolExecutor]:
    """For scores, which no thread count changes. Nothing in it may be timed.

    The variables are put back afterwards, so that a later timing has all the cores.
    """
    one_thread = {"RNN_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    with (
        patch.dict(os.environ, one_thread),
        ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=start_worker) as pool,
    ):
        yield pool


def start_worker() -> None:
    from rnn_cli.cli.process import start_tensorflow
    from rnn_cli.config.schema import Config

    logging.disable(logging.WARNING)
    start_tensorflow(Config())
