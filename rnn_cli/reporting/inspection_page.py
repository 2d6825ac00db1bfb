"""The page of `rnn inspect`. Its charts are SVG; a script paints the heat maps."""

import base64
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.config.model_spec import CELLS
from rnn_cli.errors import pluralize
from rnn_cli.reporting.charts import Axis, Chart
from rnn_cli.reporting.rendering import render
from rnn_cli.tasks.formatter import ResultFormatter, text_width

Inspected = dict[str, Any]  # as `Model.inspect` gives it
Box = tuple[float, float, float, float]  # left, right, top and bottom

ALIKE = 2  # gradients within this factor
VANISHED = 100  # a gradient that has shrunk by this factor
RESTART = "¶"
VISIBLE = str.maketrans({" ": "␣", "\u3000": "␣", "\n": "⏎", "\r": "␍", "\t": "⇥"})
MAP_WIDTH = 340
MAP_HEIGHT = 280
MAP_MARGIN = 12
LETTER_WIDTH = 6.4
LINE_HEIGHT = 13
DOT_RADIUS = 3
MAX_PLAIN_LABELS = 40


class MappedWord(NamedTuple):
    token: str
    x: float
    y: float
    in_text: bool
    label_x: float | None  # None where there is no room for its name


def inspection_page(
    text: str, runs: Sequence[Inspected], formatters: Sequence[ResultFormatter]
) -> str:
    """Render the HTML page for one text, as each of these runs processed it."""
    shown = [
        {
            "name": run["run"],
            "answer": format_prediction(formatter, run["prediction"]),
            "pieces": formatter.annotate(run["prediction"]),
            "gradient_of": run["gradient_of"],
            "findings": [describe_gradient(run, layer) for layer in run["layers"]],
            "notes": list(reading_notes(run)),
            "read": _joined(run, run["tokens"]) if run["cut_tokens"] else None,
            "has_gates": any(layer["gates"] for layer in run["layers"]),
            "labels": token_labels(run),
            "attention": list(
                zip(
                    map(visible, run.get("output_tokens", ())),
                    run.get("attention", ()),
                    strict=True,
                )
            ),
            "network_share": run["network_share"],
            "token_count": len(run["tokens"]),
            "layers": [
                {"title": layer_title(each), "cell": each["cell"]} for each in run["layers"]
            ],
            "answer_chart": _prefix_chart(run),
            "words": _lay_out_words(run["word_map"]),
        }
        for run, formatter in zip(runs, formatters, strict=True)
    ]
    boards = [board for run in runs for board in _heat_map_groups(run)]
    return render(
        "inspection.html", text=text, runs=shown, boards=boards, gradients=_gradient_chart(runs)
    )


def format_prediction(formatter: ResultFormatter, prediction: dict[str, Any]) -> str:
    return ", ".join(
        f"{each.title}: {each.cell(prediction)}" for each in formatter.columns(in_terminal=True)
    )


def layer_title(layer: dict[str, Any]) -> str:
    units = len(layer["state"][0])
    return (
        f"Layer {layer['layer']}: {CELLS[layer['cell']][0]} of {units} units, {layer['direction']}"
    )


def visible(token: str) -> str:
    """Return a token as it is shown: without a leading space, or with symbols for whitespace."""
    return token.strip() or token.translate(VISIBLE)


def token_labels(run: Inspected) -> list[str]:
    pairs = zip(run["tokens"], run["unknown"], strict=True)
    labels = [visible(token) + "(?)" * is_unknown for token, is_unknown in pairs]
    for index in run["restarts"]:
        labels[index - 1] += RESTART
    return labels


def step_labels(run: Inspected) -> list[str]:
    """Label each recurrent step with the tokens that it covers, several after a convolution."""
    labels = token_labels(run)
    return [_joined(run, labels[start:stop]) for start, stop in run["step_tokens"]]


def _joined(run: Inspected, labels: list[str]) -> str:
    return ("" if all(len(token) == 1 for token in run["tokens"]) else " ").join(labels)


def reading_notes(run: Inspected) -> Iterator[str]:
    """Yield notes on what was truncated, what is unknown, and where a tagger starts again."""
    if cut := run["cut_tokens"]:
        yield (
            f"The {run['cut_from']} of the text was cut: the model read {len(run['tokens']):,} of "
            f"its {len(run['tokens']) + cut:,} tokens (tokenizer.max_length)."
        )
    if unknown := sum(run["unknown"]):
        yield f"(?) marks the {pluralize(unknown, 'token')} that the vocabulary lacks (id 1)."
    if run["restarts"]:
        yield (
            f"{RESTART} marks the end of a line, a sentence or a window. The tagger reads each "
            "separately, so the gradient is 0 in the others."
        )


def describe_gradient(run: Inspected, layer: dict[str, Any]) -> str:
    """Say how much the gradient shrinks over the steps that it reaches, and if it vanishes."""
    gradient = layer["gradient"]
    reached = np.flatnonzero(gradient).tolist()
    where = f" in layer {layer['layer']}, {layer['direction']}," if run["layers"][1:] else ""
    if len(reached) < 2:
        return (
            f"The gradient{where} reaches {pluralize(len(reached), 'step')} of {len(gradient):,}."
        )
    noun = "word" if len(gradient) == len(run["tokens"]) and _joined(run, ["", ""]) else "step"
    ends = {0: f"the first {noun}", len(gradient) - 1: "the last"}
    far, near = (reached[0], reached[-1])[:: 1 if layer["direction"] == "forward" else -1]
    at_far, at_near = (ends.get(step, f"{noun} {step + 1:,}") for step in (far, near))
    ratio = gradient[near] / gradient[far]
    factor = float(f"{max(ratio, 1 / ratio):.2g}")
    times = f"{factor:,.0f}" if factor < 1e7 else f"{factor:.0e}"
    if ratio >= ALIKE:
        size = f"{times} times smaller at {at_far} than at {at_near}"
    elif ratio > 1 / ALIKE:
        size = f"about as large at {at_far} as at {at_near}"
    else:
        size = f"{times} times larger at {at_far} than at {at_near}"
    if ratio >= VANISHED:
        return f"The gradient{where} is {size}, so it vanishes."
    verdict = "so it shrinks, but has not vanished" if ratio >= ALIKE else "so it does not vanish"
    if far not in ends:
        verdict += f" between them. Beyond {at_far} it is 0"
    return f"The gradient{where} is {size}, {verdict}."


def _heat_map_groups(run: Inspected) -> list[dict[str, Any]]:
    """Return groups of heat maps that share a row of tokens: the vectors, then each layer's."""
    vectors = _heat_map("vector", run["vectors"], is_gate=False)
    boards = [{"labels": token_labels(run), "ids": run["ids"], "maps": [vectors]}]
    for layer in run["layers"]:
        maps = [_heat_map(f"{name} gate", values, True) for name, values in layer["gates"].items()]
        maps += [_heat_map(name, layer[name], False) for name in ("memory", "state") if layer[name]]
        boards.append({"labels": step_labels(run), "gradient": layer["gradient"], "maps": maps})
    return boards


def _heat_map(name: str, values: list[list[float]], is_gate: bool) -> dict[str, Any]:
    """Encode a matrix for the page, in 16 bits a number, since a long text has a million."""
    array = np.array(values)
    largest = 1.0 if is_gate else max(float(np.abs(array).max()), 1e-9)
    return {
        "name": name,
        "units": array.shape[1],
        "largest": largest,
        "is_gate": is_gate,
        "values": base64.b64encode(np.rint(array / largest * 32767).astype("<i2")).decode(),
    }


def _gradient_chart(runs: Sequence[Inspected]) -> Chart:
    """Build the log-scale chart of each layer's gradient, by steps back from the prediction."""
    lines = {}
    for run in runs:
        for layer in run["layers"]:
            name = f"{run['run']} ({CELLS[layer['cell']][0]})"
            if run["layers"][1:]:
                name += f", layer {layer['layer']} {layer['direction']}"
            backwards = np.array(layer["gradient"][:: -1 if layer["direction"] == "forward" else 1])
            steps = np.flatnonzero(backwards)
            exponents = np.log10(backwards[steps] / backwards[steps[:1]])
            lines[name] = list(zip((steps - steps[:1]).tolist(), exponents.tolist(), strict=True))
    points = [(0, 0.0), *(point for line in lines.values() for point in line)]
    x = Axis.covering("steps back from the prediction", [step for step, _ in points], ",.0f", 1)
    # The axis reaches a vanished gradient, so that a small fall looks small.
    span = [-math.log10(VANISHED), *(exponent for _, exponent in points)]
    y = Axis.covering("fraction that is left", span, ".0e", 1)
    return Chart("The gradient on its way back", x, replace(y, is_logarithmic=True), lines)


def _prefix_chart(run: Inspected) -> Chart | None:
    """Build the chart of the prediction after each token, if the run has one."""
    if (values := run["answer_so_far"]) is None:
        return None
    x = Axis.covering("tokens read", [1, len(values)], ",.0f", 1)
    points = list(enumerate(values, 1))
    if probabilities := run["prediction"].get("probabilities"):
        y = Axis.covering("probability", [0, 1], ".0%", 0.05)
        label = max(probabilities, key=probabilities.get)
        return Chart(f"Probability of {label!r}", x, y, {"": list(points)})
    y = Axis.covering("value", values, ".4g", (max(values) - min(values)) / 100 or 1)
    return Chart("Predicted number", x, y, {"": list(points)})


def _lay_out_words(words: list[dict[str, Any]]) -> list[MappedWord]:
    """Place words on the 2D map, and give a label to each that has room, this text's first."""
    if not words:
        return []
    points = np.array([(word["x"], word["y"]) for word in words])
    fractions = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    points = MAP_MARGIN + fractions * (np.array([MAP_WIDTH, MAP_HEIGHT]) - 2 * MAP_MARGIN)
    dots = points.round(1).tolist()
    names: list[Box] = []
    # A name covers no dot of this text, nor one that has a name. Any other dot gives way to it.
    kept = [_around(*dot) for word, dot in zip(words, dots, strict=True) if word["in_text"]]
    mapped = []
    for word, (x, y) in zip(words, dots, strict=True):
        label = visible(word["token"])
        width = LETTER_WIDTH * text_width(label)
        sides = [
            (left, left + width, y - LINE_HEIGHT / 2, y + LINE_HEIGHT / 2)
            for left in (x + 5, x - 5 - width)
        ]
        free = [
            box
            for box in sides
            if box[0] > 0 and box[1] < MAP_WIDTH and _is_clear(box, names + kept)
        ]
        may_have_one = word["in_text"] or (
            len(names) < MAX_PLAIN_LABELS and _is_clear(_around(x, y), names)
        )
        if is_named := bool(free) and may_have_one:
            names.append(free[0])
            kept.append(_around(x, y))
        mapped.append(
            MappedWord(label, x, y, word["in_text"], round(free[0][0], 1) if is_named else None)
        )
    return [word for word in mapped if _is_clear(_around(word.x, word.y), names)]


def _around(x: float, y: float) -> Box:
    return x - DOT_RADIUS, x + DOT_RADIUS, y - DOT_RADIUS, y + DOT_RADIUS


def _is_clear(box: Box, others: list[Box]) -> bool:
    left, right, top, bottom = box
    return all(left >= b or right <= a or top >= d or bottom <= c for a, b, c, d in others)
