"""Fills a template. HTML is escaped, so that users' text stays text."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import (
    ChoiceLoader,
    Environment,
    FileSystemLoader,
    PrefixLoader,
    StrictUndefined,
    select_autoescape,
)
from markupsafe import Markup


def render(template: str, task_templates: Path | None = None, **values: Any) -> str:
    """Render a template. It finds a task's own templates under "task/"."""
    return _environment(task_templates).get_template(template).render(values)


@cache
def _environment(task_templates: Path | None) -> Environment:
    """Build the Jinja environment, with HTML escaping and the project's filters."""
    shared = FileSystemLoader(Path(__file__).parent / "templates")
    of_task = PrefixLoader({"task": FileSystemLoader(task_templates or [])})
    environment = Environment(
        loader=ChoiceLoader([shared, of_task]),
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
    """Let a long name wrap after punctuation, and not inside a word or a number."""
    return Markup("<wbr>").join(re.split(r"(?<=[_./#])(?!(?<=\d\.)\d)", name))
