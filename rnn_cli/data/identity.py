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
    """Prefix an apostrophe to a CSV cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """Hash each text to 64 bits, ignoring case, outer spaces, line ends and formula escapes."""
    return hash_strings(map(canonical, texts))


def row_hashes(inputs: Inputs) -> np.ndarray:
    """Hash each row's inputs to 64 bits, so that one sentence with two aspects is two rows."""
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
    """Normalize a text's line ends, outer spaces, formula escapes and case, for hashing."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.strip()
    if text.startswith("'") or "\n'" in text:
        text = _GUARDS.sub("", text).strip()
    return text.casefold()
