"""The comparison in plain words.

See docs/reference/noise.md.
"""

from collections.abc import Iterator

from hwqnn.display import dollars
from hwqnn.execution.wallet import passed
from hwqnn.records.result import RunRecord
from hwqnn.report.summary import gain_text

_VAGUE_SCALE = 1.0  # an interval wider than this settles little
_NOTABLE_MISFIT = 0.002
_NOTABLE_DRIFT = 0.2
_NOTABLE_EXCESS = 1.05  # times the quote


def with_words(run: RunRecord, steps: int, finished: bool) -> RunRecord:
    """The verdict has two answers: whether training followed the forecast, and how the noise compared.

    `steps` are those of the schedule in force, which are not the prediction's once the twin has failed.
    """
    findings = [*_noise(run)]
    if finished:
        findings = [*_outcome(run), *_gain(run), *findings, *_curves(run), *_course(run, steps)]
    verdict = f"{_training_answer(run, steps, finished)} {_noise_answer(run)}".strip()
    return run.changed(comparison=run.comparison.changed(verdict=verdict, findings=findings))


def _training_answer(run: RunRecord, steps: int, finished: bool) -> str:
    device = "The simulated device" if run.simulated else "The device"
    found = run.comparison
    if not finished:
        return f"The run stopped after step {run.steps_done} of {steps}; this is its report so far."
    if not steps and found.in_band is None:
        return f"{device} scored the model, with no forecast."
    if found.in_band is None:
        return f"{device} finished training, with no forecast of its curves."
    if found.in_band and not found.as_predicted:
        return f"{device} was not as predicted, though its curves kept to the forecast."
    did, did_not = ("trained", "did not train") if steps else ("scored", "did not score")
    return f"{device} {did if found.in_band else did_not} as predicted."


def _noise_answer(run: RunRecord) -> str:
    found = run.comparison
    if found.noise_scale is None:
        return ""
    assumed = f"the {run.noise.low:.2g} to {run.noise.high:.2g} that the forecast assumed"
    if found.noise_as_assumed:
        standing = f"within {assumed}"
    else:
        standing = f"{'noisier' if found.noise_scale > run.noise.high else 'quieter'} than {assumed}"
    return f"Its noise was {found.noise_scale:.2f} times the calibration's, {standing}."


def _outcome(run: RunRecord) -> Iterator[str]:
    if not run.observed.test_accuracy:
        return
    name, shown = ("R²", "{:.3f}") if run.settings.task == "regression" else ("accuracy", "{:.1%}")
    sentence = f"Test {name} ended at {shown.format(run.observed.test_accuracy[-1])}"
    if run.forecast and (band := run.forecast.test_accuracy):
        sentence += f"; the forecast was {shown.format(band.low[-1])} to {shown.format(band.high[-1])}"
    yield f"{sentence}."


def _gain(run: RunRecord) -> Iterator[str]:
    if (gain := run.comparison.device_gain) is None:
        return
    low, high = (gain_text(run, end, unit=False) for end in (gain.low, gain.high))
    forecast = "" if run.device_gain is None else f"; forecast {gain_text(run, run.device_gain, unit=False)}"
    change = f"{gain_text(run, gain.value)} at equal shots (95% interval {low} to {high}{forecast})"
    answer = "helped" if gain.low > 0 else "did harm" if gain.high < 0 else "made no clear difference"
    yield f"The device's steps {answer}: {change}."
    if gain.low <= 0 and run.cost_of_scoring and run.cost_of_scoring.usd < run.cost.usd:
        scoring = dollars(run.cost_of_scoring.usd)
        yield f"Only scoring, with training.steps: 0, costs {scoring} in place of {dollars(run.cost.usd)}."


def _noise(run: RunRecord) -> Iterator[str]:
    found = run.comparison
    if found.noise_scale_interval:
        low, high = found.noise_scale_interval
        vague = ", since the run had few shots" if high - low > _VAGUE_SCALE else ""
        yield f"The noise's 95% interval is {low:.2f} to {high:.2f} times the calibration's{vague}."
    if found.outlier:
        yield found.outlier
    if found.unexplained > _NOTABLE_MISFIT:
        yield f"An error of {found.unexplained:.3f} in P(1) (RMS) is left that the twin cannot explain."
    if found.angle_error is not None:
        yield f"Its rotations were off by {found.angle_error:.2f} rad (RMS), which no calibration reports."
    # Twice the interval's reach, so that a steady device is hardly ever said to drift.
    if (drift := found.drift) and abs(drift.value) > max(_NOTABLE_DRIFT, drift.high - drift.low):
        change = "rose" if drift.value > 0 else "fell"
        yield f"Its noise scale {change} by {abs(drift.value):.1f} over the run."


def _curves(run: RunRecord) -> Iterator[str]:
    found = run.comparison
    if found.coverage is None or run.forecast is None:
        yield "There was no forecast of the curves."
        return
    held = f"{found.coverage:.0%} of the observed points"
    if found.in_band:
        yield f"The forecast's {run.forecast.band_name} holds {held}."
        return
    yield f"The curves left the forecast's {run.forecast.band_name}, which holds only {held}."
    if found.probe_coverage is not None:
        yield f"The band forecast from the probe holds {found.probe_coverage:.0%}."


def _course(run: RunRecord, steps: int) -> Iterator[str]:
    if run.probes and (dropped := len(run.patches) - len(run.probes[-1].kept)):
        yield f"The probe dropped {dropped} of the {len(run.patches)} copies as too noisy."
    if run.spent.usd > _NOTABLE_EXCESS * run.cost.usd > 0:
        yield f"The price came to {dollars(run.spent.usd)}, above the quote of {dollars(run.cost.usd)}."
    if run.cost_at_most and passed(run.cost_at_most, run.spent):
        yield f"The run passed its ceiling of {run.cost_at_most}, which only a new budget allows."
    if run.steps_done < steps:
        yield f"The validation loss stopped falling, so training ended after step {run.steps_done}."
