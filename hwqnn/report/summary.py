"""A prediction or a run as a short aligned text, and the phrases that its page shares."""

from collections.abc import Iterator
from statistics import median

from hwqnn.backends.protocol import Cost
from hwqnn.display import aligned, dollars, duration, plural
from hwqnn.records.prediction import PredictionRecord, TwinTrust
from hwqnn.records.result import RunRecord
from hwqnn.report.theory import bound_lines, estimate_notes, estimate_rows

SEPARATE_DRAWS = (
    "The simulator drew each output's shots separately, from its own distribution, so the correlations "
    "between outputs that a device's shots have are missing."
)
_MOST_PRINTED_CLASSES = 12
_NEGLIGIBLE_ERROR = 0.005  # the shot noise of 10,000 shots
_MANY_OUTPUTS = 3  # fewer have no median worth a line


_Line = tuple[str, str]


def prediction_summary(prediction: PredictionRecord) -> str:
    cost = [
        ("Cost" if prediction.billed else "Would cost", _cost(prediction.cost)),
        *_ceiling(prediction),
        *_scoring(prediction),
        (
            "Wall clock",
            f"about {duration(prediction.wall_clock_seconds)} on the real device, with queues",
        ),
    ]
    priced = cost if has_price(prediction) else []
    sections = [
        prediction.warning,
        aligned([*_overview(prediction), *_forecast(prediction), *priced]),
        aligned(score_rows(prediction), left=1),
        _estimates(prediction),
        aligned(list(bound_lines(prediction))) if prediction.settings.steps else "",
        *(f"Note: {note}" for note in prediction.notes),
    ]
    return "\n\n".join(filter(None, sections))


def run_summary(run: RunRecord) -> str:
    lines = list(_overview(run))
    if run.probes:
        rate = run.probes[0].rate
        error = run.probes[0].angle_error
        beside = "" if error is None else f", beside angles that are {error:.2f} rad off"
        lines.append(("Probed rate", f"p̃ = {rate.value:.4f} ({rate.low:.4f} to {rate.high:.4f}){beside}"))
    if run.comparison.readouts:
        lines.append(("Read-outs", readouts_line(run)))
    if run.observed.metrics:
        lines.append(("Test scores", str(run.observed.metrics)))
    if has_price(run):
        lines.append(("Spent" if run.billed else "Would have cost", _cost(run.spent)))
        lines += _ceiling(run)
    if run.report:
        lines.append(("Report", run.report))
    findings = [f"  {finding}" for finding in (*run.comparison.findings, *run.events, *run.notes)]
    sections = [
        run.warning,
        "\n".join([run.comparison.verdict, *findings]),
        aligned(score_rows(run), left=1),
        aligned(confusion_rows(run), left=1),
        _estimates(run),
        aligned(lines),
    ]
    return "\n\n".join(filter(None, sections))


def score_rows(prediction: PredictionRecord) -> list[tuple[str, ...]]:
    """A heading, the model as measured and as forecast, and the baselines. Nothing without test rows."""
    baselines, forecast = prediction.baselines, prediction.forecast
    if baselines is None:
        return []
    found: list[tuple[str, float | None, float | None]] = []
    if isinstance(prediction, RunRecord) and (metrics := prediction.observed.metrics):
        found.append(
            ("This model, measured", prediction.observed.test_accuracy[-1], metrics.balanced_accuracy)
        )
    if forecast and forecast.test_accuracy:
        found.append(("This model, forecast", forecast.test_accuracy.mid[-1], forecast.balanced_accuracy))
        if not prediction.settings.steps:  # the same weights, and not the end of another training
            found.append(("This model, without noise", forecast.test_accuracy.ideal[-1], None))
    plain, balanced = dict(baselines), dict(baselines.balanced or {})
    fits = ", untuned, fitted for each score" if baselines.reweighted else ", untuned"
    names = {
        "no_entanglers": "Without entanglers or noise" if baselines.product_states else "Entanglers deleted",
        "no_circuit": "A linear map for the circuit",
        "linear": f"Logistic regression{fits}" if balanced else "Ridge regression, untuned",
        "svm": f"RBF SVM{fits}",
        "guess": "Guessing",
    }
    found += [(name, plain[key], balanced.get(key)) for key, name in names.items() if plain[key] is not None]
    heading = f"On {prediction.settings.test_rows:,} test rows"
    if not balanced:
        return [(heading, "R²"), *((name, f"{score:.3f}") for name, score, _ in found)]
    rows = [(name, f"{a:.1%}", "" if b is None else f"{b:.1%}") for name, a, b in found]
    return [(heading, "Accuracy", "Balanced"), *rows]


def confusion_rows(run: RunRecord, most: int = _MOST_PRINTED_CLASSES) -> list[tuple[str, ...]]:
    """A heading of predicted classes, and a row for each true one. Nothing for over `most` classes."""
    metrics = run.observed.metrics
    if metrics is None or metrics.confusion is None or len(metrics.classes) > most:
        return []
    names = [f"{label!s:.20}" for label in metrics.classes]
    rows = [(name, *map(str, counts)) for name, counts in zip(names, metrics.confusion, strict=True)]
    return [("True, and predicted as", *names), *rows]


def _estimates(prediction: PredictionRecord) -> str:
    return "\n".join([aligned(estimate_rows(prediction), left=1), *estimate_notes(prediction)])


def _overview(prediction: PredictionRecord) -> Iterator[_Line]:
    yield "Device", device_line(prediction)
    yield "Model", model_line(prediction)
    yield "Training", training_line(prediction)
    if prediction.twin:
        yield "Twin", twin_line(prediction.twin)
    yield "Rate", str(prediction.rate)
    if len(rates := prediction.rate.by_output) >= _MANY_OUTPUTS:
        yield "Outputs' rates", f"{min(rates):.4f} to {max(rates):.4f}, with a median of {median(rates):.4f}"
    if (typical := prediction.rate.typical) and typical.high > typical.low:
        label = "Learned rate" if prediction.noise.source == "learned" else "Typical rate"
        yield label, f"p̃ = {typical.mid:.4f} (90% range {typical.low:.4f} to {typical.high:.4f})"


def _forecast(prediction: PredictionRecord) -> Iterator[_Line]:
    if (forecast := prediction.forecast) is None:
        return
    for name, band in forecast.bands.items():
        if name != "batch_loss":
            low, mid, high, worse = (
                score(prediction, values[-1]) if name == "test_accuracy" else f"{values[-1]:.4f}"
                for values in (band.low, band.mid, band.high, band.pessimistic)
            )
            label = name.replace("_", " ").capitalize().replace("accuracy", score_name(prediction))
            yield (
                label,
                f"{mid} forecast ({forecast.band_name} {low} to {high}; {worse} with errors doubled)",
            )
    if prediction.device_gain is not None:
        yield "Device's gain", f"{gain_text(prediction, prediction.device_gain)} forecast, from its steps"


def _scoring(prediction: PredictionRecord) -> Iterator[_Line]:
    if cost := prediction.cost_of_scoring:
        yield "Only scoring", f"{dollars(cost.usd)}, with training.steps: 0"


def _ceiling(prediction: PredictionRecord) -> Iterator[_Line]:
    if prediction.cost_at_most:
        yield "At most", _cost(prediction.cost_at_most)


def _cost(cost: Cost) -> str:
    return (
        f"{dollars(cost.usd)}: {cost.qpu_seconds:,.0f} QPU seconds, {cost.shots:,} shots, "
        f"{cost.circuits:,} circuits, {cost.submissions:,} submissions"
    )


def score_name(prediction: PredictionRecord) -> str:
    return "R²" if prediction.settings.task == "regression" else "accuracy"


def score(prediction: PredictionRecord, value: float) -> str:
    return f"{value:.3f}" if prediction.settings.task == "regression" else f"{value:.1%}"


def gain_text(prediction: PredictionRecord, value: float, *, unit: bool = True) -> str:
    """A difference of two scores."""
    if prediction.settings.task == "regression":
        return f"{value:+z.3f}{' in R²' * unit}".replace("-", "−")
    return f"{100 * value:+z.1f}{' points' * unit}".replace("-", "−")


def device_line(prediction: PredictionRecord) -> str:
    return f"{prediction.device} (simulated)" if prediction.simulated else prediction.device


def model_line(prediction: PredictionRecord) -> str:
    sizes = prediction.settings
    return (
        f"{plural(sizes.qubits, 'qubit')}, {plural(sizes.weights, 'weight')}, "
        f"{plural(sizes.two_qubit_gates, 'two-qubit gate')}; "
        f"{plural(sizes.copies, 'copy', 'copies')} on the chip"
    )


def readouts_line(run: RunRecord) -> str:
    """The spread of the measured qubits' rates and errors, for a run that maps them."""
    checks = run.comparison.readouts
    rates = {check.qubit: check.rate for check in checks}
    errors = {check.qubit: check.error for check in checks if check.error is not None}
    parts = [
        f"{name} is {median(values.values()):.3f} (worst {max(values.values()):.3f}, on qubit "
        f"{max(values, key=values.__getitem__)})"
        for name, values in (("rate", rates), ("error", errors))
        if values
    ]
    return f"Of {len(checks)} measured qubits, the median {' and the median '.join(parts)}."


def twin_line(twin: TwinTrust) -> str:
    """Its method and its error beside the shot noise, and whether a laptop could do the device's work."""
    if twin.error is None:
        return "none. hwqnn cannot simulate this circuit, so only the rates and the theory predict it"
    beside = f"shot noise up to {twin.shot_noise:.4f}" if twin.shot_noise else "no shot noise"
    figures = f"{twin.method}; truncation error {twin.error:.4f}, {beside}"
    if twin.rate_alone:
        return f"{figures}. A laptop gives the noiseless outputs, and their noise only roughly"
    if twin.error <= max(twin.shot_noise, _NEGLIGIBLE_ERROR):
        return f"{figures}. A laptop reproduces the device's outputs, as far as its noise is known"
    return f"{figures}. The error is the larger, so a laptop gives the device's outputs only roughly"


def training_line(prediction: PredictionRecord) -> str:
    sizes = prediction.settings
    if not sizes.steps:
        return "no steps on the device, which only scores the weights"
    shots = "exact outputs" if sizes.shots is None else f"{plural(sizes.shots, 'shot')} a circuit"
    if sizes.gradient == "head":
        return f"the head alone, from {plural(sizes.batch, 'row')} measured once, {shots}"
    return f"{plural(sizes.steps, 'step')} of {plural(sizes.batch, 'row')}, {shots}"


def has_price(prediction: PredictionRecord) -> bool:
    """Exact outputs and the papers' devices have no counterpart on a real device."""
    return prediction.billed or prediction.cost.usd > 0 or prediction.cost.qpu_seconds > 0
