"""What simpler models score on a job's own rows: guessing, classical models, and the model less a part.

See docs/reference/data.md.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple
from warnings import catch_warnings

import numpy as np

from hwqnn.arrays import Floats, Ints, generator, one_blas_thread
from hwqnn.data.dataset import Dataset, Split
from hwqnn.data.labels import Decoder, Labels, balanced_accuracy
from hwqnn.data.splits import FOLDS
from hwqnn.model.head import ClassProbabilities, Expectations, LinearHead
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.product_states import FIXED_WIDTHS, ProductStates
from hwqnn.records.scores import Baselines, Scores
from hwqnn.training.evaluators import Estimate
from hwqnn.training.head_fit import chosen_head, fit_head
from hwqnn.training.held_out import held_out

_KERNEL_WORK = 4e9  # rows² × columns, which takes an SVM a few seconds
_MOST_KERNEL_ROWS = 5_000
_UNEVEN = 1.5  # the ratio of class sizes from which a balanced score gets a fit of its own
_LEAST_R2 = 0.02


class Score(NamedTuple):
    plain: float  # accuracy, or R²
    balanced: float | None


@one_blas_thread()
def baselines(experiment: Experiment) -> Baselines:
    """All are scored on the rows that the device will be."""
    data = experiment.data
    tested = data.test.take(experiment.trainer.tested)
    scores = classical_scores(replace(data, test=tested), held_out=not data.scores_every_row)
    has_layers = experiment.model.mixed_features or experiment.model.head.weights
    trains = experiment.schedule.steps or experiment.job.trains_start
    if has_layers and trains and not data.scores_every_row:
        alone = experiment.model.is_wide or experiment.schedule.gradient == "head"
        fitted = alone and isinstance(experiment.model.head, LinearHead)
        scores["no_circuit"] = (_head_on_features if fitted else _without_circuit)(experiment, tested)
        if any(len(gate.wires) > 1 for gate in experiment.model.lowered.gates):
            scores["no_entanglers"] = _without_entanglers(experiment, tested)
    balanced = None
    if data.labels.classes:
        balanced = Scores.model_validate({name: score.balanced for name, score in scores.items()})
    plain = {name: score.plain for name, score in scores.items()}
    chance = _chance(data.labels, tested)
    best = max(scores[name].balanced or scores[name].plain for name in ("linear", "svm"))
    advice = _advice(experiment, best, chance)
    rest = {"balanced": balanced, "reweighted": _is_uneven(data), "chance": chance, "advice": advice}
    return Baselines.model_validate(plain | rest | {"product_states": True})


def _advice(experiment: Experiment, classical: float, chance: float) -> str:
    job, model = experiment.job, experiment.model
    if classical <= chance:
        return "Nor does a linear model or an SVM, so the rows may be too few, or say nothing of the label."
    reached = f"{classical:.1%}" if experiment.data.labels.classes else f"{classical:.3f}"
    if job.model.weights is not None and isinstance(model.head, Expectations | ClassProbabilities):
        return (
            f"A classical model reaches {reached}. Check that the rows are scaled as they were when the "
            "weights were trained, and that the labels sort in the order of the model's outputs."
        )
    if job.model.weights is not None and len(experiment.data.labels.classes) > 2 and not model.head.weights:
        return (
            f"A classical model reaches {reached}. hwqnn gives each of up to four classes an output, and the "
            "largest wins. Qiskit's VQC instead takes the bit string modulo the number of classes: for that, "
            "set model.head: modulo. Otherwise, check that the rows are scaled as they were in training."
        )
    if job.model.weights is not None:
        return (
            f"A classical model reaches {reached}. Check that the rows are scaled as they were when the "
            "weights were trained. An output of 1, or ⟨O⟩ = −1, means the later class in sorted order; if "
            "yours means the earlier, negate the observable, as in model.observables: [-Z0]."
        )
    tried = []
    if not model.mixed_features:
        own = experiment.own_model or job.model.circuit or job.model.input_scaling is True
        tried.append("model: {encoding: linear}" if own else "model.encoding: linear")
    if job.data.features not in ("auto", "all") or job.data.scaling not in ("auto", "centred"):
        tried.append("data.features and data.scaling: auto")
    if job.training.class_weight == "none":
        tried.append("training.class_weight: balanced")
    if job.training.start != "twin" and experiment.placement.simulable:
        tried.append("training.start: twin")
    remedy = ", ".join(tried) or "another model.layers, or a device with less noise"
    return f"A classical model reaches {reached}. Try {remedy}."


def classical_scores(data: Dataset, *, held_out: bool = True) -> dict[str, Score]:
    """Guessing, a linear model and an RBF SVM, with scikit-learn's defaults on all the standardized columns.

    Unless the test rows are `held_out` from the training rows, each is predicted from the other folds.
    """
    labels = data.labels
    truth = _truth(labels, data.test)
    scores = {"guess": Score(labels.guessing_score(data.test.targets), None)}
    if labels.classes:
        scores["guess"] = scores["guess"]._replace(balanced=1 / len(set(truth.tolist())))
    folds: list[tuple[Split, Ints]] = [(data.train, np.arange(len(truth)))]
    if not held_out:
        order = generator(0, "baselines").permutation(len(truth))
        if data.test.times is not None:  # a row's neighbours in time would give its label away
            order = np.argsort(data.test.times, kind="stable")
        blocks = np.array_split(order, min(FOLDS, len(truth)))
        folds = [(data.test.take(np.setdiff1d(order, block)), block) for block in blocks]

    def predicted(kind: Literal["linear", "svm"], balanced: bool) -> Any:
        answers = np.empty_like(truth)
        for train, rows in folds:
            answers[rows] = _fit_predict(kind, labels, train, data.test.take(rows), balanced)
        return answers

    for kind in ("linear", "svm"):
        answers = predicted(kind, False)
        if not labels.classes:
            scores[kind] = Score(float(labels.score(answers, truth)), None)
            continue
        accuracy = float((answers == truth).mean())
        if _is_uneven(data):
            answers = predicted(kind, True)
        scores[kind] = Score(accuracy, float(balanced_accuracy(answers, truth)))
    return scores


def _is_uneven(data: Dataset) -> bool:
    if not data.labels.classes:
        return False
    sizes = np.bincount(data.labels.nearest(data.train.targets))
    return bool(sizes.max() > _UNEVEN * sizes.min())


def _truth(labels: Labels, split: Split) -> Any:
    return labels.nearest(split.targets) if labels.classes else split.targets


def _fit_predict(
    kind: Literal["linear", "svm"], labels: Labels, train: Split, test: Split, balanced: bool
) -> Any:
    # Imported here, since it takes a second and a fit or a price has no use for it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC, SVR

    known, unknown = (split.rows if split.columns is None else split.columns for split in (train, test))
    most = (
        len(known)
        if kind == "linear"
        else min(_MOST_KERNEL_ROWS, int(np.sqrt(_KERNEL_WORK / known.shape[1])))
    )
    scaler = StandardScaler().fit(known)
    known, unknown = scaler.transform(known[:most]), scaler.transform(unknown)
    truth = _truth(labels, train)[:most]
    weights = None if train.weights is None else train.weights[:most]
    if not labels.classes:
        regressor = Ridge() if kind == "linear" else SVR()
        centre, unit = truth.mean(axis=0), truth.std(axis=0).clip(1e-12)
        each = [
            regressor.fit(known, target, weights).predict(unknown) for target in ((truth - centre) / unit).T
        ]
        return centre + unit * np.transpose(each)
    if not np.ptp(truth):
        return truth[0]
    class_weight = "balanced" if balanced else None
    classifier = LogisticRegression(max_iter=1_000) if kind == "linear" else SVC()
    with catch_warnings(action="ignore", category=ConvergenceWarning):
        return classifier.set_params(class_weight=class_weight).fit(known, truth, weights).predict(unknown)


def _chance(labels: Labels, tested: Split) -> float:
    """The balanced accuracy that guessing stays under 19 times in 20, or a like R².

    With k classes of n_c test rows, that is 1/k + 1.645·√(Σ_c (1 − 1/k)/(k·n_c))/k.
    """
    if not labels.classes:
        return _LEAST_R2
    sizes = np.unique(labels.nearest(tested.targets), return_counts=True)[1]
    share = 1 / len(sizes)
    return min(0.99, share + 1.645 * share * float(np.sqrt((share * (1 - share) / sizes).sum())))


def _without_entanglers(experiment: Experiment, tested: Split) -> Score:
    """Of the product states that match the model. Where only the head learns, their angles stay random."""
    job, data = experiment.job, experiment.data
    train = replace(data.train, weights=experiment.trainer.objective.row_weights(data.train))
    brought = job.trains_start or job.model.weights is not None
    trained = bool(experiment.model.weight_parameters) and (brought or experiment.schedule.gradient != "head")
    states = ProductStates.beside(experiment.model, train, data.labels, trained=trained)
    if not trained:
        drawn = states.random_angles(job.seed, FIXED_WIDTHS)
        return _head_on(
            experiment, tested, states.head, lambda rows: states.outputs(drawn, rows).astype(float)
        )
    angles, head = states.trained(train, experiment.schedule.ridges[0], job.seed)
    return _score(Decoder(data.labels, states.head), head, states.outputs(angles, tested.rows), tested)


def _without_circuit(experiment: Experiment, tested: Split) -> Score:
    """The same head and loss on outputs y = ½ + [1, x]·A/8, with the penalty ‖A‖²/(2·rows) on A's slopes."""
    from scipy.optimize import minimize

    model, data, objective = experiment.model, experiment.data, experiment.trainer.objective
    train = data.train
    terms = np.column_stack([np.ones(len(train)), train.rows])
    weights = objective.row_weights(train)
    shares = (np.ones(len(train)) if weights is None else weights) / len(train)
    shape = (terms.shape[1], model.readouts)
    penalties = np.concatenate(
        [np.full(shape, objective.per_row).ravel(), objective.penalties[0, model.head_weights]]
    )
    penalties[: model.readouts] = 0

    def outputs(numbers: Floats, terms: Floats) -> Floats:
        linear = terms @ numbers[: np.prod(shape)].reshape(shape) / 8
        # Without a trained head, outputs are probabilities and must stay so.
        return 0.5 + (linear if isinstance(model.head, LinearHead) else np.tanh(2 * linear) / 2)

    def loss(numbers: Floats) -> tuple[float, Floats]:
        mean = outputs(numbers, terms)
        slopes = objective.slopes(numbers, Estimate(mean, 0 * mean), train.targets)[0]
        by_linear = slopes.by_output * (1 if isinstance(model.head, LinearHead) else 4 * mean * (1 - mean))
        gradient = np.concatenate(
            [(terms.T @ (shares[:, None] * by_linear)).ravel() / 8, shares @ slopes.by_head]
        )
        return shares @ slopes.loss + penalties @ numbers**2 / 2, gradient + penalties * numbers

    start = generator(0, "no circuit").normal(0, 0.1, len(penalties))
    numbers = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    found = outputs(numbers, np.column_stack([np.ones(len(tested)), tested.rows]))
    return _score(objective.decoder, numbers, found, tested)


def _head_on_features(experiment: Experiment, tested: Split) -> Score:
    """A linear map before a head that takes so many outputs would add nothing, so the head reads the rows."""
    head = experiment.model.head
    assert isinstance(head, LinearHead)
    return _head_on(
        experiment, tested, replace(head, readouts=experiment.data.features), lambda rows: rows[None]
    )


def _head_on(
    experiment: Experiment, tested: Split, head: LinearHead, outputs: Callable[[Floats], Floats]
) -> Score:
    """Of the `head`, on the best of some fixed `outputs` of the rows, of shape (choices, rows, outputs)."""
    data, decoder = experiment.data, Decoder(experiment.data.labels, head)
    shares = experiment.trainer.objective.row_weights(data.train)
    choices = [Split(each, decoder.targets(data.train.targets), shares) for each in outputs(data.train.rows)]
    kept, judged = held_out(data.train, experiment.job.seed)
    fits = [chosen_head(head, train.take(kept), train.take(judged)) for train in choices]
    best = int(np.argmin([fit.loss for fit in fits]))
    weights = fit_head(head, choices[best], fits[best].penalty, fits[best].weights)
    return _score(decoder, weights, outputs(tested.rows)[best], tested)


def _score(decoder: Decoder, weights: Floats, outputs: Floats, tested: Split) -> Score:
    balanced = None
    if decoder.labels.classes:
        truth = decoder.labels.nearest(tested.targets)
        balanced = float(balanced_accuracy(decoder.classes(weights, outputs), truth))
    return Score(float(decoder.score(weights, outputs, tested.targets)), balanced)
