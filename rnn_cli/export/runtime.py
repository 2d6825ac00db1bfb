"""The code that an export carries, so that no feature is written a second time for it.

It is this package's own modules under another name. They need NumPy, onnxruntime and regex alone,
so they import the settings' schema only for its types.
"""

import io
import zipfile
from functools import cache
from pathlib import Path

from rnn_cli.system.storage import digest

PACKAGE = Path(__file__).parent.parent
MODULES = (
    *("errors.py", "config/plan.py", "data/inputs.py", "text/*.py", "features/*.py"),
    *("data/identity.py", "readers/dates.py", "readers/side_columns.py", "readers/table.py"),
    *("encoders/alignment.py", "encoders/cache.py", "encoders/encoder.py", "encoders/reading.py"),
    *("system/onnx_model.py", "system/progress_bar.py", "system/storage.py", "system/threads.py"),
)


def script() -> bytes:
    return _renamed(Path(__file__).with_name("predict.py").read_text("utf-8")).encode()


def runtime_files() -> dict[str, bytes]:
    """A zip file, from which Python imports as from a folder."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, source in _sources().items():
            entry = zipfile.ZipInfo(_renamed(name))  # which has no date, so exports compare equal
            archive.writestr(entry, _renamed(source), zipfile.ZIP_DEFLATED)
    return {"runtime.zip": content.getvalue()}


@cache
def _sources() -> dict[str, str]:
    paths = [path for pattern in MODULES for path in sorted(PACKAGE.glob(pattern))]
    sources = {path.with_name("__init__.py"): "" for path in paths}
    sources |= {path: path.read_text("utf-8") for path in paths}
    return {path.relative_to(PACKAGE.parent).as_posix(): text for path, text in sources.items()}


def _renamed(text: str) -> str:
    """The name follows the code, so one process can hold the exports of two releases."""
    return text.replace(PACKAGE.name, f"rnn_runtime_{digest(_sources().values())[:8]}")
