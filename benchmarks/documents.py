"""A tagger of sentences, on punctuation and on documents: documents.py DATA RUNS"""

from pathlib import Path

from harness import SEEDS, parse_arguments, percent, print_header, print_row, splits_of, trained

import rnn_cli

TRAINING_ROWS = 1_000
# What follows each sentence, and the sentences in a text.
FORMS = {
    "As they are": ("", 1),
    "With a full stop": (".", 1),
    "In twenties, parted by blank lines": ("\n\n", 20),
    "In twenties, parted by full stops": (". ", 20),
}


def joined(rows: list[dict], ending: str) -> dict:
    text = ""
    entities = []
    for row in rows:
        entities += [
            [len(text) + e["start"], len(text) + e["end"], e["label"]] for e in row["entities"]
        ]
        text += row["text"] + ending
    return {"text": text, "entities": entities}


def main(data: Path, runs: Path) -> None:
    splits = splits_of(data / "mit-restaurant")
    train = splits.labelled.to_records()[:TRAINING_ROWS]
    test = splits.test.to_records()
    settings = {"data": train, "overrides": {"data.test_split": 0}}
    models = [
        rnn_cli.load(trained(runs / f"sentences-{s}", None, s, **settings)["run"]) for s in SEEDS
    ]
    print_header("Test sentences", "Span F1")
    for name, (ending, size) in FORMS.items():
        rows = [joined(test[at : at + size], ending) for at in range(0, len(test), size)]
        print_row(name, percent(model.evaluate(rows)["span_f1"] for model in models))


if __name__ == "__main__":
    data, runs, _ = parse_arguments(__doc__, "DATA", "RUNS")
    main(data, runs)
