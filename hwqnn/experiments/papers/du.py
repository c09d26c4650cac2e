"""Du's Figure 3, with two more arms for what Theorem 1 says of shots and noise.

See docs/reference/experiments.md.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.experiments.papers.study import Arm, Claim, Panel, Results, Study

SEEDS = 12
_CHOICES = (
    "Unless --set changed them: features are stretched over [0, π], η is the theorems' 1/S = 2/3, there is "
    "no penalty, weights start uniform in ±π, and each row is a batch of its own.",
    "The noise is spread over 3·layers + 9 layers, and the baseline's last loss stands for the optimum.",
)


def study(job: Mapping[str, Any], seeds: int | None) -> Study:
    def arm(label: str, layers: int, **changes: Any) -> Arm:
        return Arm(label, {"model.layers": layers, **changes}, seeds or SEEDS)

    noiseless = {"device": "ideal", "training.shots": "exact"}
    deep, shallow = arm("20 layers, noisy", 20), arm("5 layers, noisy", 5)
    deep_baseline, shallow_baseline = (
        arm("20 layers, baseline", 20, **noiseless),
        arm("5 layers, baseline", 5, **noiseless),
    )
    few_shots = arm("5 layers, 2 shots", 5, **{"training.shots": 2})
    noisier = arm("5 layers, 4 × the noise", 5, **{"mismatch.noise_scale": 4})

    def claims(results: Results) -> list[Claim]:
        def excess(name: str) -> tuple[Floats, Floats]:
            return (
                results.final(shallow, name) - results.final(shallow_baseline, name),
                results.final(deep, name) - results.final(deep_baseline, name),
            )

        def r1(arm: Arm) -> Floats:
            return np.log10(results.final(arm, "ideal_gradient_norm"))

        (near, far), (ideal_near, ideal_far) = excess("train_loss"), excess("ideal_train_loss")
        bounds = [result.bounds["utility_r1"].published for result in results.by_arm[deep]]
        published = np.array([bound and bound.log10 for bound in bounds], dtype=np.float64)
        ratio = "log₁₀ of the last noiseless ‖∇𝓛‖²"
        return [
            Claim.judge(*row)
            for row in (
                (
                    "Figure 3",
                    "Noise leaves the loss above the optimum",
                    "measured loss less the baseline's, 5 layers",
                    near,
                ),
                ("Figure 3", "That gap grows with depth", "the gap at 20 layers less that at 5", far - near),
                (
                    "Theorem 1",
                    "Depth worsens R₂",
                    "the same, with the final weights run without noise",
                    ideal_far - ideal_near,
                ),
                ("Theorem 1", "Depth worsens R₁", f"{ratio}, 20 layers over 5", r1(deep) - r1(shallow)),
                (
                    "Theorem 1",
                    "Fewer shots worsen R₁",
                    f"{ratio}, 2 shots over the job's",
                    r1(few_shots) - r1(shallow),
                ),
                (
                    "Theorem 1",
                    "More noise worsens R₁",
                    f"{ratio}, 4 × the noise over 1 ×",
                    r1(noisier) - r1(shallow),
                ),
                (
                    "Theorem 7",
                    "R₁ is below its bound",
                    f"log₁₀ of the bound less {ratio}, 20 layers",
                    published - r1(deep),
                ),
            )
        ]

    drawn = (shallow_baseline, shallow, deep_baseline, deep)
    panels = tuple(
        Panel("Figure 3", title, drawn, curve, axis=curve.partition("_")[2])
        for title, curve in (
            ("Training loss", "train_loss"),
            ("Training accuracy", "train_accuracy"),
            ("Test accuracy", "test_accuracy"),
        )
    )
    arms = (deep, deep_baseline, shallow, few_shots, noisier, shallow_baseline)
    return Study(
        "Du et al., On the learnability of quantum neural networks", job, arms, panels, claims, _CHOICES
    )
