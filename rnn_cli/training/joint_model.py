"""Fit a `JointModel`: its rules from the labels, and its links and weights on held-out rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from rnn_cli.errors import format_list, pluralize
from rnn_cli.inference.joint import Arrays, JointModel, JointOutput
from rnn_cli.tasks.capabilities import ConfidenceOutcomes

Labels = Mapping[str, Sequence[str | None]]  # by target: each row's label, or None for a blank

MIN_BLANK_FRACTION = 0.98  # of a label's rows, for another target not to apply under it
FALSE_RULE_RATE = 0.01  # of the files in which blanks are merely missing
MIN_BLANKS = 5
MIN_EXPECTED_UNSEEN = 10  # rows that the unseen pairs would have, if two targets were independent
MAX_UNSEEN_WEIGHT = 0.5
MAX_TABLE_CELLS = 1_000_000
FOLDS = 5
WEIGHT_PRIOR_STD = 0.5
TEMPERATURE_PRIOR_STD = 0.3  # of its logarithm
PLATT_PRIOR_STDS = np.array([0.3, 0.7])  # of the slope and the offset
HARM_Z = 1.645
WEAK_WEIGHT = 0.25


@dataclass(frozen=True)
class HeldOutRows:
    """The runs' outputs on rows that none of them was trained on."""

    row_ids: np.ndarray  # among the labelled rows
    split_groups: np.ndarray
    probabilities: Arrays
    confidence: Arrays


def find_blank_rules(
    labels: Labels, texts: Sequence[str], classes: Sequence[str]
) -> dict[str, dict[str, list[str]]]:
    """Find the labels of single-label targets under which another target does not apply."""
    # A repeated row is no further evidence.
    _, *columns = zip(*dict.fromkeys(zip(texts, *labels.values(), strict=True)), strict=True)
    labels = dict(zip(labels, columns, strict=True))
    labels_tried = (len(labels) - 1) * sum(len({*labels[other]} - {None}) for other in classes)
    rules: dict[str, dict[str, list[str]]] = {}
    for target, cells in labels.items():
        is_blank = np.array([cell is None for cell in cells])
        candidates = {
            other: _labels_with_blanks(is_blank, labels[other], labels_tried)
            for other in classes
            if other != target
        }
        masks = {
            other: np.array([label in listed for label in labels[other]])
            for other, listed in candidates.items()
        }
        # A class and its subclasses explain the same blanks, and must not count twice.
        for other in sorted(masks, key=lambda name: (-masks[name].sum(), len(candidates[name]))):
            if (is_blank & masks[other]).sum() >= MIN_BLANKS:
                rules.setdefault(target, {})[other] = candidates[other]
                is_blank = is_blank & ~masks[other]
    return rules


def _labels_with_blanks(
    is_blank: np.ndarray, other: Sequence[str | None], labels_tried: int
) -> list[str]:
    """Return the labels whose rows are blank too often for the blanks to be missing at random."""
    from scipy.stats import binom

    rows = Counter(filter(None, other))
    blanks = Counter(label for label, blank in zip(other, is_blank, strict=True) if blank)
    listed = sorted(label for label in rows if blanks[label] >= MIN_BLANK_FRACTION * rows[label])
    while listed:
        elsewhere = rows.keys() - listed
        rate = (sum(map(blanks.__getitem__, elsewhere)) + 1) / (
            sum(map(rows.__getitem__, elsewhere)) + 2
        )
        chances = binom.sf([blanks[n] - 1 for n in listed], [rows[n] for n in listed], rate)
        is_significant = chances * labels_tried < FALSE_RULE_RATE
        if rate >= 0.5:  # it must be mostly filled elsewhere
            return []
        if is_significant.all():
            break
        # The labels that fail are missing ones, which raises the rate for the rest.
        listed = [label for label, keeps in zip(listed, is_significant, strict=True) if keeps]
    return listed


def find_link(
    labels: Labels, targets: Sequence[str], is_used: np.ndarray
) -> tuple[dict[str, Any], float]:
    """Return the link between two targets, and the rows that its unseen pairs would have by chance.

    An unseen pair's weight is the Good-Turing chance of a new pair, over that under independence.
    """
    cells = zip(*(labels[target] for target in targets), is_used, strict=True)
    pairs = Counter((first, second) for first, second, used in cells if first and second and used)
    firsts, seconds = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))
    rows = max(pairs.total(), 1)
    expected_unseen = pairs.total() - sum(firsts[a] * seconds[b] for a, b in pairs) / rows
    new_pairs = sum(n == 1 and firsts[a] > 1 and seconds[b] > 1 for (a, b), n in pairs.items())
    weight = min((new_pairs + 0.5) / max(expected_unseen, 0.5), 1)
    link = {"targets": list(targets), "pairs": sorted(map(list, pairs)), "unseen_weight": weight}
    return link, expected_unseen


def fit_joint_model(
    labels: Labels,
    classes: dict[str, list[str]],
    blank: dict[str, dict[str, list[str]]],
    held_out: HeldOutRows,
) -> JointModel:
    """Add each link that helps on the held-out rows, the best first."""
    fitter = _LinkFitter(labels, held_out)
    model = JointModel(classes, blank=blank)
    candidates = [
        fitter.fit(replace(model, links=[link])) for link in _candidate_links(labels, classes)
    ]
    trees = {target: {target} for target in classes}
    for candidate in sorted(candidates, key=fitter.loss):
        first, second = candidate.links[0]["targets"]
        if second in trees[first]:  # it would close a cycle
            continue
        links = model.links + candidate.links
        wider = fitter.fit(replace(model, links=links)) if model.links else candidate
        if fitter.is_better(wider, model):
            model = wider
            joined = trees[first] | trees[second]
            trees |= dict.fromkeys(joined, joined)
    involved = {target for target in classes if len(trees[target]) > 1}
    involved |= {name for target, rules in blank.items() for name in (target, *rules)}
    return replace(model, classes={name: classes[name] for name in classes if name in involved})


def _candidate_links(labels: Labels, classes: Mapping[str, list[str]]) -> list[dict[str, Any]]:
    """Return the links of the targets whose unseen pairs are more than chance, strongest first."""
    links = []
    for first, second in combinations(classes, 2):
        if len(classes[first]) * len(classes[second]) > MAX_TABLE_CELLS:
            continue
        link, expected = find_link(labels, (first, second), np.ones(len(labels[first]), bool))
        if expected >= MIN_EXPECTED_UNSEEN and link["unseen_weight"] <= MAX_UNSEEN_WEIGHT:
            links.append(link)
    return sorted(links, key=lambda link: link["unseen_weight"])


class _LinkFitter:
    """Scores a model on held-out rows, each under links that were found without it."""

    def __init__(self, labels: Labels, held_out: HeldOutRows) -> None:
        self.labels = labels
        self.held_out = held_out
        self._links: dict[tuple[int, str, str], dict[str, Any]] = {}

    def fit(self, model: JointModel) -> JointModel:
        """Fit the weights and the temperature by maximum likelihood, and the decoding order."""
        from scipy.optimize import minimize

        linked = sorted({target for link in model.links for target in link["targets"]})
        prior = np.append(np.ones(len(linked)), np.log(JointModel.temperature))
        stds = np.append(np.full(len(linked), WEIGHT_PRIOR_STD), TEMPERATURE_PRIOR_STD)

        def with_parameters(parameters: np.ndarray) -> JointModel:
            weights = dict(zip(linked, parameters[:-1].tolist(), strict=True))
            return replace(model, weights=weights, temperature=float(np.exp(parameters[-1])))

        def objective(parameters: np.ndarray) -> float:
            penalty = np.square((parameters - prior) / stds).sum() / 2
            return self.loss(with_parameters(parameters)) + penalty

        bounds = [(0.0, 1.0)] * len(linked) + [(-1.0, 2.0)]
        fitted = with_parameters(minimize(objective, prior, bounds=bounds, tol=1e-4).x)
        return min(fitted, replace(fitted, finest_first=False), key=self.errors)

    def loss(self, model: JointModel) -> float:
        """Sum the negative log-marginals of the labels that the held-out rows have."""
        total = 0.0
        for fold_model, rows in self._folds(model):
            marginals = fold_model.marginals(_take(self.held_out.probabilities, rows))
            for target, marginal in marginals.items():
                y_true = self._y_true(model, target, rows)
                total -= np.log(marginal[y_true >= 0, y_true[y_true >= 0]] + 1e-9).sum()
        return total

    def errors(self, model: JointModel) -> int:
        """Count the held-out labels that are wrong, plus the rows that are not wholly right."""
        is_wrong = self._is_wrong(model)
        return int(is_wrong.sum() + is_wrong.any(axis=0).sum())

    def is_better(self, model: JointModel, other: JointModel) -> bool:
        """Return whether a model has fewer errors or else a lower loss, and harms no target."""
        is_wrong = self._is_wrong(model)
        was_wrong = self._is_wrong(other)
        lost = (is_wrong & ~was_wrong).sum(axis=1)
        gained = (was_wrong & ~is_wrong).sum(axis=1)
        if (lost - gained > HARM_Z * np.sqrt(lost + gained)).any():  # McNemar's test
            return False
        return (self.errors(model), self.loss(model)) <= (self.errors(other), self.loss(other))

    def _is_wrong(self, model: JointModel) -> np.ndarray:
        """Return which held-out labels the links get wrong, as (targets, rows)."""
        rows = np.arange(len(self.held_out.row_ids))
        is_wrong = np.zeros((len(model.classes), len(rows)), bool)
        for index, (target, output) in enumerate(self.predict(replace(model, blank={})).items()):
            y_true = self._y_true(model, target, rows)
            is_wrong[index] = (y_true >= 0) & (output.predicted != y_true)
        return is_wrong

    def predict(self, model: JointModel) -> dict[str, JointOutput]:
        """Predict the held-out rows fold by fold, and return them in their own order."""
        probabilities = self.held_out.probabilities
        confidence = self.held_out.confidence
        folds = [
            fold_model.predict(_take(probabilities, rows), _take(confidence, rows))
            for fold_model, rows in self._folds(model)
        ]
        order = np.argsort(np.argsort(self.held_out.split_groups % FOLDS, kind="stable"))
        return {
            target: JointOutput._make(
                np.concatenate(arrays)[order]
                for arrays in zip(*(fold[target] for fold in folds), strict=True)
            )
            for target in (folds[0] if folds else ())
        }

    def _y_true(self, model: JointModel, target: str, rows: np.ndarray) -> np.ndarray:
        """Return the class indices of some held-out rows, with -1 for a blank."""
        index_of: dict[Any, int] = {name: n for n, name in enumerate(model.classes[target])}
        labels = self.labels[target]
        return np.array([index_of.get(labels[n], -1) for n in self.held_out.row_ids[rows]], int)

    def _folds(self, model: JointModel) -> Iterator[tuple[JointModel, np.ndarray]]:
        """Yield each fold of the held-out rows, with a model whose links have not seen it."""
        fold_ids = self.held_out.split_groups % FOLDS
        for fold in np.unique(fold_ids).tolist():
            rows = np.flatnonzero(fold_ids == fold)
            links = [self._link_without(fold, rows, *link["targets"]) for link in model.links]
            yield replace(model, links=links), rows

    def _link_without(self, fold: int, rows: np.ndarray, first: str, second: str) -> dict[str, Any]:
        if (fold, first, second) not in self._links:
            is_used = np.ones(len(self.labels[first]), bool)
            is_used[self.held_out.row_ids[rows]] = False
            self._links[fold, first, second], _ = find_link(self.labels, (first, second), is_used)
        return self._links[fold, first, second]


def _take(arrays: Arrays, rows: np.ndarray) -> Arrays:
    return {target: array[rows] for target, array in arrays.items()}


def predict_out_of_fold(
    model: JointModel, labels: Labels, held_out: HeldOutRows
) -> dict[str, JointOutput]:
    """Return the joint prediction of each held-out row, under links that were found without it."""
    return _LinkFitter(labels, held_out).predict(model)


def fit_confidence(model: JointModel, outcomes: Sequence[ConfidenceOutcomes]) -> JointModel:
    """Fit the Platt scaling on the uncalibrated confidence of all targets' held-out predictions."""
    from scipy.optimize import minimize

    confidence = np.clip(np.concatenate([each.confidence for each in outcomes]), 1e-4, 1 - 1e-4)
    is_correct = np.concatenate([each.is_correct for each in outcomes])
    log_odds = np.log(confidence / (1 - confidence))
    signs = np.where(is_correct, -1, 1)
    prior = np.array([1.0, 0.0])

    def nll(parameters: np.ndarray) -> float:
        penalty = np.square((parameters - prior) / PLATT_PRIOR_STDS).sum() / 2
        return np.logaddexp(0, signs * (parameters[0] * log_odds + parameters[1])).sum() + penalty

    slope, offset = minimize(nll, prior, bounds=[(0.2, 3), (-10, 10)]).x.tolist()
    return replace(model, slope=slope, offset=offset)


def describe_joint_model(model: JointModel, missing: Mapping[str, int]) -> Iterator[str]:
    """Say in words which links and rules were kept, and which labels are missing."""
    for link in model.links:
        first, second = link["targets"]
        count = pluralize(len(link["pairs"]), "pair")
        yield f"{first!r} and {second!r} are linked: {count} of labels occur. Others are unlikely."
    for target, weight in model.weights.items():
        if weight < WEAK_WEIGHT:
            yield f"The model of {target!r} adds little on validation, so it counts for less."
    for target, rows in missing.items():
        for other, listed in model.blank.get(target, {}).items():
            yield f"{target!r} does not apply where {other!r} is {format_list(listed)}."
        if rows:
            yield f"{target!r} is missing in {pluralize(rows, 'row')}, which train the others."
    if not model.classes:
        yield "No target helps to predict another, so each is predicted on its own."
