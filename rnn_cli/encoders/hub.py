"""A model's files, from a folder, the hub's cache or the hub."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.errors import RnnError, needs_extra, unreadable_as
from rnn_cli.system.decoding import user_path
from rnn_cli.system.storage import digest, file_digest, is_offline

log = logging.getLogger(__name__)

WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
TIMEOUT_SECONDS = 5
WORTH_MENTIONING = 10_000_000  # bytes of a download


class ModelFiles:
    """`named` is a folder, a hub name or `name@revision`. `key` is the setting that gave it."""

    def __init__(self, named: str, key: str) -> None:
        self.key = key
        self.folder = user_path(named) if user_path(named).is_dir() else None
        self.name, _, wanted = (named, "", "") if self.folder else named.partition("@")
        self._wanted_revision = wanted or None

    def path(self, *choices: str) -> Path:
        """The first of these files that the model has. The network is the last resort."""
        for look in (self._local,) if self.folder else (self._local, self._download):
            if found := next(filter(None, map(look, choices)), None):
                return found
        pickles = " Pickled weights (.bin, .pt) are never read." * (WEIGHTS in choices)
        raise RnnError(f"{self.key}: {self.name} has no {choices[0]}.{pickles}")

    def json(self, name: str) -> dict[str, Any]:
        with unreadable_as(path := self.path(name), "JSON"):
            return dict(json.loads(path.read_bytes()))

    @cached_property
    def weight_files(self) -> list[Path]:
        if (path := self.path(WEIGHTS, SHARD_INDEX)).name == WEIGHTS:
            return [path]
        with unreadable_as(path, "an index of shards"):
            shards = {Path(shard).name for shard in self.json(SHARD_INDEX)["weight_map"].values()}
        return [self.path(shard) for shard in sorted(shards)]

    @cached_property
    def revision(self) -> str:
        """The hub's commit, or a digest of a folder's weights."""
        if self.folder:
            return digest(map(file_digest, self.weight_files))[:40]
        return self.weight_files[0].parent.name

    @property
    def pinned(self) -> str:
        return self.name if self.folder else f"{self.name}@{self.revision}"

    def tensors(self, wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
        with needs_extra("huggingface"):
            import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
            from safetensors import safe_open

        found = {}
        for path in self.weight_files:
            with unreadable_as(path, "safetensors"), safe_open(path, framework="numpy") as weights:
                for name in filter(wanted, weights.keys()):
                    found[name] = weights.get_tensor(name).astype(np.float32, copy=False)
        return found

    def _local(self, name: str) -> Path | None:
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        with needs_extra("huggingface"):
            from huggingface_hub import try_to_load_from_cache

        with self._asking_hub():
            path = try_to_load_from_cache(self.name, name, revision=self._wanted_revision)
        return Path(path) if isinstance(path, str) else None

    def _download(self, name: str) -> Path | None:
        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError

        with self._asking_hub():
            if is_offline():
                raise ConnectionError("it is not in the cache, and RNN_OFFLINE is set")
            url = hub.hf_hub_url(self.name, name, revision=self._wanted_revision)
            try:  # asked first, since the download itself would wait and retry for minutes
                size = hub.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS).size or 0
            except EntryNotFoundError:
                return None
            if size > WORTH_MENTIONING:
                log.info("Downloading %s of %s, %.0f MB, once.", name, self.name, size / 1e6)
            return Path(hub.hf_hub_download(self.name, name, revision=self._wanted_revision))

    @contextmanager
    def _asking_hub(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client passes on those of its HTTP library
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            raise RnnError(
                f"{self.key}: '{self.name}' is not a folder, and could not be fetched from "
                f"Hugging Face ({reason}). Check the name and the network, set HF_ENDPOINT to a "
                "mirror, or name a folder with its config.json, tokenizer.json and "
                f"{WEIGHTS}."
            ) from error
