"""Writes the classic test of memory: python examples/memory.py 400 memory.csv

The first word of each text decides its label, and so many meaningless words follow.
"""

import random
import sys
from pathlib import Path

ROWS = 2_000
FILLERS = "the a of and to in it is was on that with for as at by this from but not".split()  # noqa: SIM905

gap = int(sys.argv[1])
rng = random.Random(0)
lines = ["text,label"]
for _ in range(ROWS):
    first, label = rng.choice([("good", "pos"), ("bad", "neg")])
    lines.append(f"{first} {' '.join(rng.choices(FILLERS, k=gap))},{label}")
if sys.argv[2:]:
    Path(sys.argv[2]).write_text("\n".join(lines) + "\n", "utf-8")
else:
    print(*lines, sep="\n")
