"""The page of `rnn inspect`. Its charts are SVG; a script paints the heat maps."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.config.plan import CELLS
from rnn_cli.reporting.charts import Axis, Chart
from rnn_cli.reporting.rendering import render
from rnn_cli.tasks.display import Display, text_width

Inspected = dict[str, Any]  # as `Model.inspect` gives it

LEAST_GRADIENT = 1e-24
MAP_WIDTH = 340
MAP_HEIGHT = 280
MAP_MARGIN = 12
LETTER_WIDTH = 5.6
LINE_HEIGHT = 11
MOST_PLAIN_LABELS = 40


class MappedWord(NamedTuple):
    token: str
    x: float
    y: float
    in_text: bool
    label_x: float | None  # None where there is no room for its name


def inspection_page(text: str, runs: Sequence[Inspected], displays: Sequence[Display]) -> str:
    shown = [
        {
            "name": run["run"],
            "answer": answer_line(display, run["prediction"]),
            "pieces": display.pieces(run["prediction"]),
            "gradient_of": run["gradient_of"],
            "network_share": run["network_share"],
            "token_count": len(run["tokens"]),
            "layers": [
                {"title": layer_title(each), "cell": each["cell"]} for each in run["layers"]
            ],
            "answer_chart": _answer_chart(run),
            "words": _mapped_words(run["word_map"]),
        }
        for run, display in zip(runs, displays, strict=True)
    ]
    boards = [board for run in runs for board in _boards(run)]
    return render(
        "inspection.html", text=text, runs=shown, boards=boards, gradients=_gradient_chart(runs)
    )


def answer_line(display: Display, prediction: dict[str, Any]) -> str:
    return ", ".join(
        f"{each.title}: {each.cell(prediction)}" for each in display.columns(in_terminal=True)
    )


def layer_title(layer: dict[str, Any]) -> str:
    units = len(layer["state"][0])
    return (
        f"Layer {layer['layer']}: {CELLS[layer['cell']][0]} of {units} units, {layer['direction']}"
    )


def step_labels(run: Inspected) -> list[str]:
    """After a convolution, a step covers several tokens."""
    joint = "" if all(len(token) == 1 for token in run["tokens"]) else " "
    return [joint.join(run["tokens"][start:stop]) for start, stop in run["step_tokens"]]


def _boards(run: Inspected) -> list[dict[str, Any]]:
    """Heat maps that share a row of tokens: first the vectors, and then each layer's."""
    vectors = _heat_map("vector", run["vectors"], is_gate=False)
    boards = [{"labels": run["tokens"], "ids": run["ids"], "maps": [vectors]}]
    for layer in run["layers"]:
        maps = [_heat_map(f"{name} gate", values, True) for name, values in layer["gates"].items()]
        maps += [_heat_map(name, layer[name], False) for name in ("memory", "state") if layer[name]]
        boards.append({"labels": step_labels(run), "gradient": layer["gradient"], "maps": maps})
    return boards


def _heat_map(name: str, values: list[list[float]], is_gate: bool) -> dict[str, Any]:
    """In 16 bits a number, since a long text has a million of them."""
    array = np.array(values)
    largest = 1.0 if is_gate else max(float(np.abs(array).max()), 1e-9)
    return {
        "name": name,
        "units": array.shape[1],
        "largest": largest,
        "values": base64.b64encode(np.rint(array / largest * 32767).astype("<i2")).decode(),
    }


def _gradient_chart(runs: Sequence[Inspected]) -> Chart:
    lines = {}
    for run in runs:
        places = [(start + stop + 1) / 2 for start, stop in run["step_tokens"]]
        for layer in run["layers"]:
            name = f"{run['run']} ({CELLS[layer['cell']][0]})"
            if run["layers"][1:]:
                name += f", layer {layer['layer']} {layer['direction']}"
            exponents = np.log10(np.maximum(layer["gradient"], LEAST_GRADIENT))
            lines[name] = list(zip(places, exponents.tolist(), strict=True))
    points = [point for line in lines.values() for point in line]
    x = Axis.covering("token", [1, *(place for place, _ in points)], ",.0f", 1)
    y = Axis.covering("gradient", [exponent for _, exponent in points], ".0e", 1)
    return Chart("Length of the gradient", x, replace(y, is_logarithmic=True), lines)


def _answer_chart(run: Inspected) -> Chart | None:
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


def _mapped_words(words: list[dict[str, Any]]) -> list[MappedWord]:
    """This text's words come first, and so are the first to get room for their names."""
    if not words:
        return []
    places = np.array([(word["x"], word["y"]) for word in words])
    shares = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    places = MAP_MARGIN + shares * (np.array([MAP_WIDTH, MAP_HEIGHT]) - 2 * MAP_MARGIN)
    taken: list[tuple[float, float, float]] = []  # each name's left, right and line
    mapped = []
    for word, (x, y) in zip(words, places.round(1).tolist(), strict=True):
        width = LETTER_WIDTH * text_width(word["token"])
        left = x + 4 if x + 4 + width < MAP_WIDTH else x - 4 - width
        is_free = all(
            left > b or left + width < a or abs(y - line) > LINE_HEIGHT for a, b, line in taken
        )
        is_named = is_free and left > 0 and (word["in_text"] or len(taken) < MOST_PLAIN_LABELS)
        if is_named:
            taken.append((left, left + width, y))
        mapped.append(
            MappedWord(word["token"], x, y, word["in_text"], round(left, 1) if is_named else None)
        )
    return mapped
