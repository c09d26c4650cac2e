"""Self-contained HTML pages. Templates extend `base.html`, and everything put into them is escaped."""

from datetime import datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hwqnn import __version__

ABSENT = "–"


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)


def figure(value: float | None, digits: int = 3) -> str:
    """Significant digits, written out in full from 0.0001 to a billion."""
    if value is None:
        return ABSENT
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:.{digits}g}"


def percent(value: float | None, digits: int = 3) -> str:
    return ABSENT if value is None else f"{figure(100 * value, digits)}%"


def dollars(value: float | None) -> str:
    if value is None:
        return ABSENT
    return f"${value:,.0f}" if value >= 100 else f"${value:.2f}"


def microseconds(value: float | None) -> str:
    """Transmons keep coherence for microseconds and ions for seconds."""
    if value is None:
        return ABSENT
    size, unit = (1e6, "s") if value >= 1e6 else (1e3, "ms") if value >= 1e4 else (1.0, "µs")
    return f"{figure(value / size)} {unit}"


def moment(value: datetime | None) -> str:
    """A UTC time; midnight stands for a source that gave the day alone."""
    return "undated" if value is None else f"{value:%Y-%m-%d %H:%M} UTC".removesuffix(" 00:00 UTC")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("hwqnn.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update({f.__name__: f for f in (figure, percent, dollars, microseconds, moment)})
    environment.globals["version"] = __version__
    return environment
