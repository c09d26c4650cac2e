"""Whether the forecast, the verdict, the probe and the mitigation can be trusted, over many hidden devices.

Every figure is simulated. The device has Aer's noise channels, and shares no noise code with the twin.
"""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.offline_runs import over_seeds, set_up, train_in_memory
from hwqnn.arrays import generator
from hwqnn.backends.simulated.mismatch import Mismatch
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.devices.belief import FACTORS
from hwqnn.devices.noise import Noise
from hwqnn.prediction.forecast import forecast
from hwqnn.runs.learning import probe_work, read_probe
from hwqnn.runs.run import RunInMemory
from hwqnn.training.evaluators import DeviceEvaluator
from hwqnn.training.meter import Meter, Mitigation
from hwqnn.training.tally import Tally
from hwqnn.twin.rate import Rate, random_angles

DEVICES = ("fake_torino", "fake_fez", "fake_kingston")
AMPLE_SHOTS = 1_000_000


class StrangeDevice:
    """Its errors owe nothing to the prior: their sizes span those of public counts, in other distributions.

    It drifts, and each pulse turns too far by a share of its angle, for which the twin has no term.
    """

    def __init__(self, experiment):
        seed = experiment.job.seed
        rng = generator(seed, "strange device")

        def between(low, high):
            return np.exp(rng.uniform(np.log(low), np.log(high)))

        scale, phases = between(0.9, 2.8), between(0.035, 0.17)
        draw = {
            "z": lambda: rng.laplace(0, phases / 2**0.5),
            "zz": lambda: rng.laplace(0, phases / 3),
            "over_rotation": lambda: rng.uniform(-0.03, 0.03),
            "detuning": lambda: rng.laplace(0, 15),
            "static_zz": lambda: -between(1, 40),
        } | dict.fromkeys(FACTORS, lambda: np.log(between(1 / 3, 3)))
        terms = {term: draw[term.kind]() for term in experiment.device.prior.terms}
        best = experiment.placement.best
        best = replace(best, device=replace(best.device, noise=Noise(scale, terms)))
        self._device = OfflineDevice(
            best, experiment.job.simulator, seed, Mismatch(drift=abs(rng.normal(0, 0.1)))
        )
        self._gains = rng.normal(0, 0.02, best.native.slots)

    def sample(self, key, work):
        turns = (work.angles + np.pi) % (2 * np.pi) - np.pi
        return self._device.sample(key, replace(work, angles=work.angles + self._gains * turns))


def seeded(overrides):
    """The devices take turns."""
    seed = int(overrides[-1].removeprefix("seed="))
    return set_up(f"device={DEVICES[seed % len(DEVICES)]}", *overrides)


def bands(kind, *overrides):
    experiment = seeded(overrides)
    if kind == "strange":
        experiment = experiment.with_(backend=StrangeDevice(experiment))
    run = RunInMemory(train_in_memory(experiment), experiment).result
    final = run.observed.test_loss[-1]
    first = run.forecast.test_loss
    probed = (run.probe_forecast or run.forecast).test_loss
    narrowing = np.nan
    if kind == "prior":
        exact = forecast(experiment, run.forecast.members, experiment.hidden).test_loss
        narrowing = (probed.high[-1] - probed.low[-1]) / (exact.high[-1] - exact.low[-1])
    return (
        first.low[-1] <= final <= first.high[-1],
        probed.low[-1] <= final <= probed.high[-1],
        narrowing,
        run.cost_parts["probe"].usd / run.cost.usd,
        run.comparison.as_predicted,
    )


def flagged(*overrides):
    experiment = seeded(("forecast.members=0", *overrides))
    found = RunInMemory(train_in_memory(experiment), experiment).result.comparison
    return not found.noise_as_assumed, found.noise_scale


def first_probe(experiment):
    copies = experiment.placement.everywhere
    work = probe_work(experiment, copies, experiment.schedule.probes[0], 0.0)
    return read_probe(experiment, copies, work, experiment.backend.sample("probe", work), 0)[0]


def probe(*overrides):
    experiment = seeded(overrides)
    found = first_probe(experiment)
    hidden = experiment.hidden
    true = hidden.rated(hidden.best.device, experiment.data.train.rows).only(found.kept).rate.total
    return found.rate.value / true - 1, found.rate.low <= true <= found.rate.high, found.angle_error or 0.0


def mitigation(*overrides):
    """The RMS error without mitigation, over that with each method."""
    experiment = seeded(("model.layers=8", "execution.copies=1", "training.shots=1000", *overrides))
    placement = experiment.placement
    rates = [Rate.of(experiment.model, first_probe(experiment).copies[0].by_readout, None, "probe")]
    rng = np.random.default_rng(experiment.job.seed)
    angles = random_angles(experiment.model, experiment.data.test.rows, 200, rng)[None]
    errors = []
    for methods in ((), ("readout",), ("rescale",), ("zne",)):
        evaluator = DeviceEvaluator(placement.circuit, experiment.backend.sample)
        meter = Meter(
            evaluator, (0,), Tally.of(placement.best.model), Mitigation.of(methods, placement.copies, rates)
        )
        found = meter.outputs("rows", angles, np.array([AMPLE_SHOTS])).mean
        errors.append(np.sqrt(np.mean((found - placement.ideal.at(angles)) ** 2)))
    return errors[0] / np.array(errors[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["prior", "strange", "flagged", "probe", "mitigation"])
    parser.add_argument("--devices", type=int, default=40, help="how many hidden devices")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE")
    options = parser.parse_args()
    count = options.devices
    for kind in sorted({"prior", "strange"} & set(options.parts)):
        held, probed, width, share, verdict = np.transpose(over_seeds(bands, count, kind, *options.set))
        narrowed = f", at {np.median(width):.2f} times the exact band's width" if kind == "prior" else ""
        print(
            f"{count} {kind} devices: the band holds the final test loss {held.sum():.0f} times, and after "
            f"probes of {share.max():.1%} of the price {probed.sum():.0f} times{narrowed}; "
            f"{verdict.sum():.0f} are as predicted",
            flush=True,
        )
    if "flagged" in options.parts:
        caught, scales = np.transpose(over_seeds(flagged, count, "mismatch.noise_scale=5", *options.set))
        print(
            f"Noise × 5: flagged {caught.sum():.0f} of {count}, at {scales.mean():.2f} ± {scales.std():.2f}",
            flush=True,
        )
    if "probe" in options.parts:
        for name, changes in (("Typical noise", ()), ("Angles 0.1 rad off", ("mismatch.angle_error=0.1",))):
            errors, held, angles = np.transpose(over_seeds(probe, count, *changes, *options.set))
            print(
                f"{name}: the probed rate is off by {np.median(abs(errors)):.1%} "
                f"(at most {abs(errors).max():.1%}, {errors.mean():+.1%} on average, and under 10% "
                f"{(abs(errors) < 0.1).sum()} times), its interval holds {held.sum():.0f} of {count}, "
                f"and it finds angles {np.median(angles):.3f} rad off",
                flush=True,
            )
    if "mitigation" in options.parts:
        gains = np.median(over_seeds(mitigation, 12, *options.set), axis=0)
        print(
            "8 layers: RMS error falls {:.1f}× by readout, {:.1f}× by rescale, {:.1f}× by zne".format(*gains)
        )


if __name__ == "__main__":
    main()
