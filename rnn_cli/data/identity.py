"""What makes two rows the same row: their inputs, in whatever form a file gives them back."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

from rnn_cli.data.inputs import Inputs

# A spreadsheet runs a cell that opens with one of these marks, unless an apostrophe stands first.
_FORMULA = re.compile(r"'*\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?[\d.,]*(?:[eE][+-]?\d+)?")
_GUARDS = re.compile(r"^'+(?=\s*[=+@-])", re.MULTILINE)  # of each cell, where several are joined


def escape_formula(cell: str) -> str:
    """For a CSV file, so that a spreadsheet takes the cell as text. Numbers stay numbers."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    """What `guarded` was given."""
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """64 bits for each text. Case, surrounding space, line ends and `guarded` do not count."""
    return hash_strings(map(canonical, texts))


def row_hashes(inputs: Inputs) -> np.ndarray:
    """The same for whole rows: one sentence with two aspects is two rows."""
    if len(inputs.columns) == 1:
        return text_hashes(inputs.texts)
    columns = (map(_canonical_cell, cells) for cells in inputs.as_portable().columns.values())
    return hash_strings(map("\0".join, zip(*columns, strict=True)))


def _canonical_cell(cell: str | float) -> str:
    return canonical(str(cell)).removesuffix(".0")  # a spreadsheet drops that


def hash_strings(keys: Iterable[str]) -> np.ndarray:
    digests = (hashlib.sha256(key.encode("utf-8", "backslashreplace")).digest() for key in keys)
    return np.frombuffer(b"".join(digest[:8] for digest in digests), "<u8")


def canonical(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.strip()
    if text.startswith("'") or "\n'" in text:
        text = _GUARDS.sub("", text).strip()
    return text.casefold()
