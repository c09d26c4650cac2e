"""The bounds as lines of the terminal summary."""

from collections.abc import Iterator

from hwqnn.records.prediction import Prediction
from hwqnn.report import words

_ALWAYS = ("utility_r1", "utility_r2", "generalization")


def bound_lines(prediction: Prediction) -> Iterator[tuple[str, str]]:
    """The main three, then those of the rest that apply and say something."""
    hidden = 0
    for name, pair in prediction.bounds.items():
        both = (("published", pair.published), ("tightened", pair.tightened))
        if name in _ALWAYS:
            parts = [f"{kind} {bound.text} ({words.standing(bound)})" for kind, bound in both if bound]
        else:
            parts = [
                f"{kind} {bound.text}"
                for kind, bound in both
                if bound and bound.applies and not bound.vacuous
            ]
        if parts:
            yield pair.title, "; ".join(parts)
        else:
            hidden += 1
    if stability := prediction.measured_stability:
        yield (
            "Stability on the twin",
            f"{stability.mean:.3g} (mean of {stability.replacements} replaced rows)",
        )
    if hidden:
        yield "Other bounds", f"{hidden} are vacuous or do not apply here; --json and the report say why"
