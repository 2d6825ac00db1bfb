"""What a workflow hands to training."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnn_cli.config.schema import Config
from rnn_cli.data.corpus import Corpus
from rnn_cli.data.examples import Examples
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.tasks.base import Task


class Weighted(NamedTuple):
    rows: Examples
    weights: np.ndarray  # (rows,), where a true row has 1


class WeakLabels(ABC):
    """Texts whose labels no person gave. Every path learns them, and none is ever held out."""

    @property
    @abstractmethod
    def texts(self) -> list[str]: ...

    @abstractmethod
    def given(self, learnt: Examples) -> Weighted:
        """Those texts with labels, which may rest on the true rows that are learnt and no other."""


@dataclass(frozen=True)
class Job:
    config: Config
    task: Task
    corpus: Corpus  # training never reads its test part
    encoder: PretrainedEncoder | None = None
    weak_labels: WeakLabels | None = None
    # Rows whose labels are another model's guesses. Only the network learns from them.
    pseudo_labelled: Examples | None = None  # the unlabelled texts
    perturbed: Examples | None = None  # altered copies of those and of the training texts
    # False if that other model knew the validation rows' labels. They then cannot choose the
    # epoch, and may only lower the model's confidence.
    validation_is_independent: bool = True

    @property
    def guessed_texts(self) -> list[str]:
        """Those that are learnt with a label that no person gave."""
        weak = self.weak_labels.texts if self.weak_labels else []
        return [*weak, *(self.pseudo_labelled.texts if self.pseudo_labelled else ())]
