"""The rows of a table that are not learnt. Each is counted, with its reason."""

import logging
from collections import defaultdict

from rnn_cli.errors import counted, listing
from rnn_cli.readers.parts import NoLabelsError
from rnn_cli.readers.table import Row

log = logging.getLogger(__name__)


class LeftOut:
    def __init__(self, table_name: str) -> None:
        self.table_name = table_name
        self.numbers: dict[str, list[int]] = defaultdict(list)

    def add(self, reason: str, row: Row) -> None:
        self.numbers[reason].append(row.number)

    @property
    def count(self) -> int:
        """Blank rows and repeated headers too."""
        return sum(map(len, self.numbers.values()))

    def report(self, rows_kept: int) -> None:
        for reason, numbers in self.numbers.items():
            count = counted(len(numbers), "row")
            places = listing(sorted(numbers), 5)
            log.warning("%s: left out %s %s (at %s).", self.table_name, count, reason, places)
        if not rows_kept:
            raise NoLabelsError(f"{self.table_name} has no labelled texts.")
