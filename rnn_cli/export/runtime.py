"""The code that an export carries, so that no feature is written a second time for it.

It is this package's own modules under another name, and needs only NumPy, onnxruntime and regex.
"""

import ast
import io
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from rnn_cli.system.storage import digest

PACKAGE = Path(__file__).parent.parent
# These, and all that they import at their top.
ENTRY_POINTS = (
    *("export/exported.py", "tasks/**/task.py", "tasks/classification/*_label.py"),
    *("encoders/reading.py", "encoders/cache.py", "text/unspaced.py"),
)
# The settings' schema needs pydantic. There, its classes only stand in annotations.
STAND_INS = {
    "config/schema.py": "def __getattr__(name):\n    return object\n",
    "tasks/__init__.py": "",
    "__init__.py": "",
}


def script() -> bytes:
    return with_runtime_name(Path(__file__).with_name("predict.py").read_text("utf-8")).encode()


def runtime_files() -> dict[str, bytes]:
    """Build runtime.zip, from which Python imports as from a folder."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, source in _sources().items():
            entry = zipfile.ZipInfo(
                with_runtime_name(name)
            )  # which has no date, so exports compare equal
            archive.writestr(entry, with_runtime_name(source), zipfile.ZIP_DEFLATED)
    return {"runtime.zip": content.getvalue()}


@cache
def _sources() -> dict[str, str]:
    """Collect the source of the entry points, and of every module that they import at the top."""
    waiting = [path for pattern in ENTRY_POINTS for path in sorted(PACKAGE.glob(pattern))]
    sources: dict[str, str] = {}
    for path in waiting:
        name = path.relative_to(PACKAGE).as_posix()
        if name not in sources:
            sources[name] = STAND_INS[name] if name in STAND_INS else path.read_text("utf-8")
            waiting += [path.with_name("__init__.py"), *_imported(sources[name])]
    return {f"{PACKAGE.name}/{name}": source for name, source in sources.items()}


def _imported(source: str) -> Iterator[Path]:
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith(PACKAGE.name):
            module = PACKAGE.parent.joinpath(*str(node.module).split("."))
            files = [module, *(module / alias.name for alias in node.names)]
            yield from filter(Path.is_file, (file.with_suffix(".py") for file in files))


def with_runtime_name(text: str) -> str:
    """Rename the package after its code's digest, so one process can load two releases' exports."""
    return text.replace(PACKAGE.name, f"rnn_runtime_{digest(_sources().values())[:8]}")
