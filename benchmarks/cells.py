"""A recurrent layer's forward and backward pass, beside PyTorch's and a large matrix product.

python benchmarks/cells.py
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
from harness import baseline_command, measure, parse_arguments, print_header, print_row

BATCH = 32
STEPS = 64
INPUTS = 32
UNITS = (16, 96, 256, 512)
GATES = {"lstm": 4, "gru": 3}
SECONDS = 0.7
ROUNDS = 2
SQUARE = 2_048


def least_seconds(work: Callable[[], object]) -> float:
    """The best of many tries, since other programs on a shared machine only ever add time."""
    work()
    times = []
    while sum(times) < SECONDS or len(times) < 5:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def own_seconds(cell: str, units: int) -> float:
    from rnn_cli.kernels.recurrence import Recurrence

    rng = np.random.default_rng(0)

    def drawn(*shape: int) -> np.ndarray:
        return rng.normal(0, units**-0.5, shape).astype(np.float32)

    sums = GATES[cell] * units
    weights = [drawn(INPUTS, sums), drawn(units, sums), drawn(2, sums)[: 2 if cell == "gru" else 1]]
    x = drawn(BATCH, STEPS, INPUTS)
    d_out = drawn(BATCH, STEPS, units)
    keep = np.ones((1, BATCH, INPUTS), np.float32)
    layer = Recurrence(cell, INPUTS, units, all_states=True)

    def both_ways() -> None:
        layer.forward(x, np.full(BATCH, STEPS), keep, weights)
        layer.backward(d_out, INPUTS)

    return least_seconds(both_ways)


def in_this_process() -> dict[str, float]:
    seconds = {f"{cell} {units}": own_seconds(cell, units) for cell in GATES for units in UNITS}
    square = np.ones((SQUARE, SQUARE), np.float32)
    return seconds | {"product": least_seconds(lambda: square @ square)}


def best_of(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {name: min(seconds[name] for seconds in rounds) for name in rounds[0]}


def main() -> None:
    print_header(
        "Cores", "Cell", "Units", "PyTorch", "`rnn`", "Speed", "Fraction of a large product"
    )
    for cores in ("1", "2"):
        threads = dict.fromkeys(("RNN_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), cores)
        ours = [sys.executable, __file__, "own"]
        peer = baseline_command("pytorch_cells.py", BATCH, STEPS, INPUTS, *UNITS)
        rounds = [[measure(each, **threads).json for each in (ours, peer)] for _ in range(ROUNDS)]
        own, theirs = map(best_of, zip(*rounds, strict=True))
        peak = 2 * SQUARE**3 / own["product"] / 1e9
        for name, seconds in theirs.items():
            cell, units = name.split()
            work = 6 * BATCH * STEPS * GATES[cell] * int(units) * (INPUTS + int(units)) / 1e9
            rates = [f"{work / each:.0f}" for each in (seconds, own[name])]
            share = f"{work / own[name] / peak:.0%} of {peak:.0f}"
            print_row(cores, cell.upper(), units, *rates, f"{seconds / own[name]:.2f}×", share)


if __name__ == "__main__":
    (is_child,) = parse_arguments(__doc__)
    print(json.dumps(in_this_process())) if is_child else main()
