"""Fills a template. HTML is escaped, so that users' text stays text."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from rnn_cli.tasks.display import TEMPLATES


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader([Path(__file__).parent / "templates", TEMPLATES]),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "commas": "{:,}".format,
        "breakable": _breakable,
        "code": lambda text: f"`{' '.join(text.replace('`', ' ').split())}`",  # inert in Markdown
    }
    return environment


def _breakable(name: str) -> Markup:
    """A long name may break after a mark, and not inside a word. `join` escapes the parts."""
    return Markup("<wbr>").join(re.split(r"(?<=[_./#])", name))
