"""A job: everything that a run needs to know."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias

import yaml
from pydantic import Field, PrivateAttr, field_validator, model_validator
from qiskit.providers import BackendV2

from hwqnn.backends.cost import Budget
from hwqnn.backends.protocol import CloudSpec
from hwqnn.backends.registry import is_cloud, load_device
from hwqnn.backends.simulated.mismatch import Mismatch
from hwqnn.backends.simulated.offline import SimulatorName
from hwqnn.data.spec import DataSpec
from hwqnn.devices.device import Device
from hwqnn.devices.profile import Limits, Prices, Timing
from hwqnn.display import Summarized
from hwqnn.errors import InputError
from hwqnn.job.file import changed_fields, job_path, read_fields
from hwqnn.model.spec import ModelSpec
from hwqnn.spec import Spec
from hwqnn.storage import digest, packaged
from hwqnn.training.spec import ExecutionSpec, ForecastSpec, TrainingSpec

if TYPE_CHECKING:
    from hwqnn.model.model import Model

DeviceSource: TypeAlias = str | PathLike[str] | Device | BackendV2


class Job(Summarized, Spec):
    """Everything that a run needs to know. Its fields are those of a job file.

    Example:
        >>> import hwqnn
        >>> job = hwqnn.Job.load("quickstart").with_(device="fake_fez", training={"steps": 20})
        >>> job.with_({"model.layers": 5}).training.steps
        20
    """

    device: str
    """An offline name such as fake_torino, a calibration file, a cloud name such as ibm_fez, or an ARN."""
    data: DataSpec
    """The `data` section, or just its source."""
    simulator: SimulatorName = "aer"
    """What stands in for an offline device. aer is Aer's noise channels, braket runs the OpenQASM that would
    be submitted, and twin also takes circuits that are too wide for those.
    """
    noise: Annotated[str, Field(min_length=1)] = "typical"
    """What the device is believed to do: typical, calibrated, or a learned file. It drives the forecast and
    the automatic settings, and an offline device is one hidden draw from it.
    """
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Every random number derives from the seed, a purpose and a step."""
    model: ModelSpec = ModelSpec()
    training: TrainingSpec = TrainingSpec()
    execution: ExecutionSpec = ExecutionSpec()
    forecast: ForecastSpec = ForecastSpec()
    budget: Budget = Budget()
    mismatch: Mismatch = Mismatch()
    """Offline only. The device is then its calibration with just these errors, and no draw from `noise`."""
    cloud: CloudSpec = CloudSpec()
    prices: Prices = Prices()
    """With `timing` and `limits`: the fields that are given replace those of the device's profile."""
    timing: Timing = Timing()
    limits: Limits = Limits()

    _source: Path | None = PrivateAttr(default=None)

    @classmethod
    def load(cls, source: "JobSource", changes: Mapping[str, Any] | None = None) -> "Job":
        """Read and check a job.

        Args:
            source: A packaged job's name, a job file, a mapping with a job file's keys, or a `Job`.
            changes: Fields to replace, by their dotted names, as `--set` would.

        Returns:
            The job.
        """
        if isinstance(source, Job):
            return source.with_(changes) if changes else source
        if isinstance(source, Mapping):
            return cls.parse(changed_fields(source, changes or {}))
        if not isinstance(source, str | PathLike):
            raise InputError(f"job is {source!r:.80}; expected a name, a path, a mapping or a Job.")
        job = cls.parse(changed_fields(read_fields(source), changes or {}))
        job._source = job_path(source).resolve()
        return job

    def with_(self, changes: Mapping[str, Any] | None = None, /, **fields: Any) -> "Job":
        """A copy with some settings changed, and checked again.

        Args:
            changes: Fields to replace, by their dotted names: `{"training.steps": 20}`.
            **fields: Top-level fields. A mapping changes only the keys that it has: `training={"steps": 20}`.

        Returns:
            The new job.
        """
        dotted = dict(changes or {})
        for name, value in fields.items():
            if isinstance(value, Mapping):
                dotted |= {f"{name}.{key}": part for key, part in value.items()}
            else:
                dotted[name] = value
        job = Job.parse(changed_fields(self.model_dump(exclude_unset=True), dotted))
        job._source = self._source
        return job

    def starting_from(self, model: "Model | None") -> "Job":
        """With a model's own `start` for its `model.weights`, unless it sets those itself."""
        if model is None or model.start is None or self.model.weights is not None:
            return self
        if self.model_spec(model).head != "linear":
            return self.with_({"model.weights": model.start})
        if self.training.steps == 0:
            raise InputError(
                "The model's own weights have none for head: linear, so steps=0 cannot score them. Leave out "
                "the head, train it, or give every weight in model.weights."
            )
        return self

    def model_spec(self, own: "Model | None" = None) -> ModelSpec:
        """The `model` section, in which `head: auto` is linear if nothing else is trained."""
        spec, training = self.model, self.training
        if spec.head != "auto":
            return spec
        weightless = not own.weights if own else spec.is_weightless()
        only_scores = training.steps == 0 and spec.weights is None
        if training.trains == "head" or (weightless and not only_scores):
            return spec.model_copy(update={"head": "linear"})
        return spec

    @property
    def trains_start(self) -> bool:
        """Whether the twin trains the first weights. Weights that are given come before `training.start`."""
        return self.training.start == "twin" and self.model.weights is None

    @property
    def name(self) -> str:
        """That of its file."""
        return self._source.stem if self._source else "job"

    @property
    def file(self) -> Path | None:
        """The user's own file that it was read from."""
        return (
            None
            if self._source is None or self._source.parent == packaged("jobs").resolve()
            else self._source
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.document() == other.document()

    def __hash__(self) -> int:
        return hash(digest(self.document()))

    def summary(self) -> str:
        """The settings that are not defaults, as a job file."""
        return yaml.safe_dump(self.model_dump(mode="json", exclude_defaults=True), sort_keys=False).rstrip()

    @property
    def learned_file(self) -> str | None:
        """The file that `noise` names, if it names one."""
        return None if self.noise in ("typical", "calibrated") else self.noise

    @property
    def given_mismatch(self) -> dict[str, float]:
        """The fields of `mismatch` that were given, even at their defaults."""
        return self.mismatch.model_dump(exclude_unset=True)

    def check_suits_cloud(self) -> None:
        """Refuse settings that only a simulation can follow."""
        unusual = {
            "mismatch": self.mismatch != Mismatch(),
            "simulator": self.simulator != "aer",
            "training.shots: exact": self.training.shots == "exact",
        }
        for field, is_set in unusual.items():
            if is_set:
                raise InputError(
                    f"{field} is for offline devices, and {self.device} is a real one. Remove it."
                )

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, fields: Any) -> Any:
        """A section whose lines are all commented out reads as null."""
        if not isinstance(fields, dict):
            return fields
        sections = {name for name, field in cls.model_fields.items() if isinstance(field.default, Spec)}
        return {key: value for key, value in fields.items() if value is not None or key not in sections}

    @field_validator("data", mode="before")
    @classmethod
    def _source_alone(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _exact_needs_no_device(self) -> Self:
        if self.training.shots == "exact" and (self.mismatch.angle_error or self.mismatch.drift):
            raise ValueError(
                "training.shots is 'exact', which supports only noise_scale of mismatch. Give a number."
            )
        return self

    @model_validator(mode="after")
    def _bits_need_signs(self) -> Self:
        if self.model.encoding == "basis" and self.data.scaling.startswith("minmax"):
            raise ValueError(
                f"data.scaling is {self.data.scaling!r}, which makes every feature positive, and the basis "
                "encoding reads only signs. Use centred."
            )
        return self

    @property
    def profile_overrides(self) -> dict[str, dict[str, Any]]:
        """The fields of `prices`, `timing` and `limits` that were given."""
        sections = {"prices": self.prices, "timing": self.timing, "limits": self.limits}
        return {name: section.model_dump(exclude_unset=True) for name, section in sections.items()}

    def document(self) -> dict[str, Any]:
        """Every setting, defaults included, as JSON that `parse` reads back."""
        partial = {*self.profile_overrides, "mismatch"}
        given = self.model_dump(mode="json", include=partial, exclude_unset=True)
        return self.model_dump(mode="json", exclude=partial) | given


JobSource = str | Path | Mapping[str, Any] | Job


def for_other_devices(job: Job) -> dict[str, Any]:
    """The changes that drop its qubit labels, prices, timing and limits, which are about one device."""
    changes: dict[str, Any] = {name: {} for name, given in job.profile_overrides.items() if given}
    if job.execution.qubits or job.execution.exclude:
        changes |= {"execution.qubits": None, "execution.exclude": []}
    return changes


def job_on(device: DeviceSource, fields: Mapping[str, Any]) -> tuple[Job, Device | None]:
    """A job without data, with the `fields` that are not None; and the device, if it was an object."""
    loaded = None
    if isinstance(device, str | PathLike):
        name = fspath(device)
    else:
        loaded = load_device(device)
        name = loaded.name
        if not loaded.is_cloud and is_cloud(name):
            name = f"{name} (offline)"  # a snapshot that bears a real device's name must never reach it
    given = {field: value for field, value in fields.items() if value is not None}
    job = Job.load({"device": name, "data": "X", "simulator": "aer" if is_cloud(name) else "twin"}, given)
    if is_cloud(name):
        job.check_suits_cloud()
    return job, loaded
