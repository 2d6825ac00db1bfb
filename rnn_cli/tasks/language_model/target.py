"""No labels: each row is a passage of one long text, whose every next token is the target."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnn_cli.data.target import Target

# A shorter stretch recurs by chance. In bytes, so that it is 24 letters or 8 Chinese characters.
MIN_COPIED_BYTES = 24


@dataclass(frozen=True)
class LMTarget(Target[None]):
    task = "language_model"
    kind = "none"
    has_offsets = True
    row_noun = "line"
    unit_noun = "long line"

    def to_record(self, row: int, text: str) -> dict[str, Any]:
        return {"running": True}

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> Self:
        return cls([None] * len(records))

    def fingerprint_parts(self) -> Iterator[str]:
        return iter(())

    def split_groups(self) -> np.ndarray:
        return np.arange(len(self.labels))

    def hold_out(self, texts: Sequence[str], purpose: str, fraction: float) -> np.ndarray:
        """Mask a contiguous fraction of the characters. The first passage is always trained on."""
        # What leads up to the test text is the best training text, so validation takes the middle.
        end = 1 if purpose == "test" else (1 + fraction) / 2
        lengths = np.array(list(map(len, texts)))
        ends = np.cumsum(lengths) / lengths.sum()
        starts = ends - lengths / lengths.sum()
        is_held = (ends > end - fraction + 1e-9) & (starts < end - 1e-9) & (fraction > 0)
        is_held[:1] = False
        return is_held

    def describe_hold_out(self) -> str:
        return "each as one stretch of the text"

    def size(self, texts: Sequence[str]) -> int:
        return sum(max(text.count("\n"), 1) for text in texts)

    def overlap_units(self, texts: Iterable[str]) -> Iterator[str]:
        """Yield the long lines and sentences, since another copy may be cut into other passages."""
        for text in texts:
            lines = re.split(r"\n|。|\. ", text)
            long = [s for s in lines if len(s.encode(errors="replace")) >= MIN_COPIED_BYTES]
            yield from long or [text]
