"""YAML to plain containers of strings, and back.

Scalars stay text and the schema converts them. That is how `1e-3` is a number for one key while
`no` is text for another, and it means that no YAML tag ever constructs anything.
"""

from itertools import count
from typing import Any

import yaml

from rnn_cli.errors import RnnError

MAX_DEPTH = 12
MAX_VALUES = 10_000
NULLS = ("", "~", "null", "Null", "NULL")


def parse_yaml(text: str, origin: str) -> Any:
    """Parse YAML into lists, dicts and strings, within limits on depth and size."""
    too_deep = RnnError(f"{origin}: nested deeper than the limit of {MAX_DEPTH} levels.")
    values_seen = count(1)

    def convert(node: yaml.Node, path: tuple[str, ...]) -> Any:
        """Convert a YAML node to plain containers, and refuse repeated keys."""
        if len(path) > MAX_DEPTH:
            raise too_deep
        if next(values_seen) > MAX_VALUES:
            raise RnnError(f"{origin}: over the limit of {MAX_VALUES:,} values, counting aliases.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, (*path, str(index))) for index, item in enumerate(node.value)]
        mapping = {}
        for key, value in node.value:
            where = f"{origin}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise RnnError(f"{where}: a key must be a plain name.")
            if key.value in mapping:
                dotted = ".".join((*path, key.value))
                raise RnnError(f"{where}: '{dotted}' is repeated. Keep one of the two.")
            mapping[key.value] = convert(value, (*path, key.value))
        return mapping

    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except RecursionError:
        raise too_deep from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise RnnError(f"{origin}{line}: not valid YAML: {error.problem}.{hint}") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise RnnError(f"{origin}: not valid YAML: {str(error).splitlines()[0]}.") from error
    return None if root is None else convert(root, ())


def dump_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Dumper(yaml.SafeDumper):
    """Writes each list on one line."""


_Dumper.add_representer(
    list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)
