"""Find a model's files in a folder, in the hub's cache or on the hub."""

import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.errors import RnnError, needs_extra, wrap_parse_errors
from rnn_cli.system.decoding import user_path
from rnn_cli.system.storage import cache_dir, digest, file_digest, is_offline

log = logging.getLogger(__name__)

WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
SENTENCE_MODELS = "sentence-transformers/"
WORTH_MENTIONING = 10_000_000  # bytes of a download


class ModelFiles:
    """The files of a folder, a hub name or `name@revision`, which the setting `key` gave."""

    def __init__(self, named: str, key: str) -> None:
        self.key = key
        self.folder = user_path(named) if user_path(named).is_dir() else None
        self.name, _, wanted = (named, "", "") if self.folder else named.partition("@")
        self._wanted_revision = wanted or None

    def path(self, *choices: str) -> Path:
        """Return the first of these files that the model has, downloading only as a last resort."""
        for look in (self._local,) if self.folder else (self._local, self._download):
            if local_path := next(filter(None, map(look, choices)), None):
                return local_path
        pickles = " Pickled weights (.bin, .pt) are never read." if WEIGHTS in choices else ""
        missing = f"{self.name} has no {choices[0]}.{pickles}"
        if not self.folder and choices[0] == "config.json":  # so it is no model at all
            missing = self._explain_error(FileNotFoundError("it has no config.json"))
        raise RnnError(f"{self.key}: {missing}")

    def json(self, name: str) -> dict[str, Any]:
        with wrap_parse_errors(path := self.path(name), "JSON"):
            return dict(json.loads(path.read_bytes()))

    def optional_json(self, name: str) -> dict[str, Any]:
        """Read a JSON file that the model may lack, and return {} if it is known to lack it."""
        if self._local(name):
            return self.json(name)
        if self.folder:
            return {}
        snapshot = self.path("config.json").parent
        # The hub's client notes a missing file too, but not where a mirror has answered.
        notes = [snapshot.parents[1] / ".no_exist" / snapshot.name / name]
        notes.append(cache_dir() / "missing" / digest([self.name, snapshot.name, name]))
        if any(map(Path.exists, notes)):
            return {}
        if _is_hub_offline():
            raise RnnError(
                f"{self.key}: the cache does not show whether {self.name} has a {name}, which "
                f"changes how it is read. Run this once online. If {snapshot} holds the whole "
                "model, you can name that folder instead."
            )
        if self._download(name):
            return self.json(name)
        with suppress(OSError):
            notes[1].parent.mkdir(parents=True, exist_ok=True)
            notes[1].touch()
        return {}

    @cached_property
    def sentence_settings(self) -> dict[str, Any]:
        return self.optional_json("sentence_bert_config.json")

    @property
    def is_sentence_model(self) -> bool:
        return bool(self.sentence_settings) or self.name.startswith(SENTENCE_MODELS)

    @cached_property
    def pooling(self) -> str:
        """Return a sentence model's pooling mode, such as "mean" or "cls"."""
        settings = self.optional_json("1_Pooling/config.json") if self.is_sentence_model else {}
        modes = [
            key.split("_")[2]
            for key, is_on in settings.items()
            if key.startswith("pooling_mode_") and is_on
        ]
        return str(settings.get("pooling_mode") or next(iter(modes), "mean"))

    @cached_property
    def prompt(self) -> str:
        """Return the prefix that the model was trained to expect before each text."""
        settings = (
            self.optional_json("config_sentence_transformers.json")
            if self.is_sentence_model
            else {}
        )
        if name := settings.get("default_prompt_name"):
            return str(settings["prompts"][name])
        # Its model card asks for this for any use but search, and no file of its says so.
        return "query: " if re.match(r"(multilingual-)?e5-", Path(self.name).name) else ""

    @cached_property
    def weight_files(self) -> list[Path]:
        if (path := self.path(WEIGHTS, SHARD_INDEX)).name == WEIGHTS:
            return [path]
        with wrap_parse_errors(path, "an index of shards"):
            shards = {Path(shard).name for shard in self.json(SHARD_INDEX)["weight_map"].values()}
        return [self.path(shard) for shard in sorted(shards)]

    @cached_property
    def revision(self) -> str:
        """Return the hub's commit, or a digest of a folder's weights."""
        if self.folder:
            return digest(map(file_digest, self.weight_files))[:40]
        return self.weight_files[0].parent.name

    @property
    def pinned(self) -> str:
        return self.name if self.folder else f"{self.name}@{self.revision}"

    def tensors(self, wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
        """Load the wanted tensors from the safetensors files, as float32."""
        with needs_extra("huggingface"):
            import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
            from safetensors import safe_open

        tensors = {}
        for path in self.weight_files:
            with (
                wrap_parse_errors(path, "safetensors"),
                safe_open(path, framework="numpy") as weights,
            ):
                for name in filter(wanted, weights.keys()):
                    tensors[name] = weights.get_tensor(name).astype(np.float32, copy=False)
        return tensors

    def _local(self, name: str) -> Path | None:
        """Return a file's path in the folder or the hub's cache, or None."""
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        with needs_extra("huggingface"):
            from huggingface_hub import try_to_load_from_cache

        with self._asking_hub():
            path = try_to_load_from_cache(self.name, name, revision=self._wanted_revision)
        return Path(path) if isinstance(path, str) else None

    def _download(self, name: str) -> Path | None:
        """Download a file from the hub, or return None if the model has no such file."""
        import huggingface_hub as hub

        with self._asking_hub():
            if _is_hub_offline():
                raise ConnectionError(
                    "it is not in the cache, and RNN_OFFLINE or HF_HUB_OFFLINE is set"
                )
            fetch: Any = partial(
                hub.hf_hub_download, self.name, name, revision=self._wanted_revision
            )
            if hub.try_to_load_from_cache(self.name, name, revision=self._wanted_revision):
                return None  # the cache knows that there is no such file
            try:
                if name.endswith(".safetensors"):
                    _announce(name, self.name, fetch(dry_run=True).file_size)
                return Path(fetch())
            except Exception as error:
                if _is_missing_file(error):
                    return None
                raise

    @contextmanager
    def _asking_hub(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client passes on those of its HTTP library
            raise RnnError(f"{self.key}: {self._explain_error(error)}") from error

    def _explain_error(self, error: BaseException) -> str:
        """Turn a failure of the hub's client into a message that says what to do."""
        from huggingface_hub import errors

        causes = list(_causes(error))
        if any(isinstance(cause, errors.GatedRepoError) for cause in causes):
            return (
                f"{self.name} is a gated model. Ask for access on its page at Hugging Face, and "
                "set HF_TOKEN to your token."
            )
        if any(isinstance(cause, errors.RevisionNotFoundError) for cause in causes):
            return (
                f"{self.name} has no revision '{self._wanted_revision}'. Check what follows the @."
            )
        told = [cause for cause in causes if not isinstance(cause, errors.LocalEntryNotFoundError)]
        first = (told or causes)[0]
        reason = " ".join(str(first).split())[:200] or type(first).__name__
        is_bare = "/" not in self.name and "\\" not in self.name
        prefixed = f" Did you mean '{SENTENCE_MODELS}{self.name}'?" if is_bare else ""
        return (
            f"'{self.name}' is not a folder, and could not be fetched from Hugging Face "
            f"({reason}).{prefixed} Check the name and the network, set HF_ENDPOINT to a mirror, "
            f"or name a folder with its config.json, tokenizer.json and {WEIGHTS}."
        )


def _is_hub_offline() -> bool:
    from huggingface_hub import constants

    return is_offline() or constants.HF_HUB_OFFLINE


def _announce(file: str, model: str, size: int) -> None:
    if size > WORTH_MENTIONING:
        log.info("Downloading %s of %s, %.0f MB, once.", file, model, size / 1e6)


def _is_missing_file(error: BaseException) -> bool:
    """Return whether an error is a 404 for a file, and not for the repository or revision."""
    from huggingface_hub import errors

    other_things = (errors.RepositoryNotFoundError, errors.RevisionNotFoundError)
    return any(
        isinstance(cause, errors.HfHubHTTPError)
        and cause.response.status_code == HTTPStatus.NOT_FOUND
        and not isinstance(cause, other_things)
        for cause in _causes(error)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
