"""The kinds of value that settings take, and the spellings that each accepts."""

import re
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from rnn_cli.errors import did_you_mean


def any_spelling(choices: Any) -> BeforeValidator:
    """Accept a list's or a `Literal`'s choices in any letter case, with or without `_` and `-`."""
    names = get_args(choices) or choices

    def choose(value: object) -> str:
        by_letters = {_letters(name): name for name in names}
        if (name := by_letters.get(_letters(str(value)))) is None:
            raise ValueError(
                f"expected one of {', '.join(names)}.{did_you_mean(str(value), names)}"
            )
        return name

    return BeforeValidator(choose)


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def as_row_number(value: object) -> object:
    """Convert a string of digits to a number, so that "1" is not read as true."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _whole(value: object) -> object:
    """Accept `1e4` as a whole number, and refuse `true`."""
    if isinstance(value, bool):
        raise ValueError("expected a whole number.")
    if isinstance(value, str) and re.fullmatch(r"[\d.]+[eE]\+?\d+", value):
        return float(value)
    return value


def _pair(value: object) -> object:
    if not isinstance(value, list | tuple):
        return (value, value)
    if len(value) != 2:
        raise ValueError("expected a range such as [1, 2], or one number.")
    return value


def _ascending(pair: tuple[int, int]) -> tuple[int, int]:
    if pair[0] > pair[1]:
        raise ValueError("expected the smaller number first.")
    return pair


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError("expected an encoding such as utf-8, gbk, big5 or cp1252.") from None
    return name


WHOLE = BeforeValidator(_whole)
Seed = Annotated[int, Field(ge=0, lt=2**31), WHOLE]
Width = Annotated[int, Field(ge=1, le=4096), WHOLE]
Window = Annotated[int, Field(ge=1, le=64), WHOLE]
Count = Annotated[int, Field(ge=1, le=10_000), WHOLE]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
NonEmptyString = Annotated[str, Field(min_length=1)]
StringList = Annotated[
    tuple[NonEmptyString, ...], BeforeValidator(lambda v: () if v is None else as_list(v))
]
ColumnNames = NonEmptyString | Annotated[tuple[NonEmptyString, ...], Field(min_length=1)]
EncodingName = Annotated[str, AfterValidator(_known_encoding)]
_NgramLength = Annotated[int, Field(ge=1, le=8), WHOLE]
Range = Annotated[
    tuple[_NgramLength, _NgramLength], BeforeValidator(_pair), AfterValidator(_ascending)
]
