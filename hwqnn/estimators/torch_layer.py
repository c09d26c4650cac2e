"""A QNN as a PyTorch layer, on the twin or on a device."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.backends.options import check_options
from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import is_cloud
from hwqnn.errors import InputError, optional_import
from hwqnn.estimators.parameters import check_given_once
from hwqnn.execution.wallet import MEASUREMENTS, Wallet
from hwqnn.job.job import DeviceSource, Job, job_on
from hwqnn.model.formulas import Formulas
from hwqnn.model.model import Model
from hwqnn.model.transforms import Amplitudes, Bits, Projection
from hwqnn.prediction.experiment import device_for
from hwqnn.prediction.given import start_weights
from hwqnn.runs.settings import check_measuring
from hwqnn.runs.station import Station, Turns

if TYPE_CHECKING:
    import torch
else:
    torch = optional_import("torch", "torch", "QNNLayer")

log = logging.getLogger("hwqnn")

# The field of a job that each parameter sets.
_FIELDS = {
    "shots": "training.shots",
    "simulator": "simulator",
    "copies": "execution.copies",
    "mitigation": "execution.mitigation",
    "budget": "budget",
    "seed": "seed",
}
_OWN_SETTINGS = (
    "model.weights",
    "model.observables",
    "training.shots",
    "training.gradient",
    "forecast.rate_method",
)


class QNNLayer(torch.nn.Module):
    """Maps angles of shape (…, features) to P(1) on each read-out, of shape (…, read-outs).

    Without `shots`, outputs and gradients are the twin's, exact under the device's noise. With them, they
    are measured: gradients by parameter shift, and only those that autograd asks for. A cloud device needs
    `shots`, a `budget` and a `folder`. `copies` and `mitigation` are as in a job file. `settings` takes
    `model.weights`, `model.observables` and the fields that decide a measurement, and refuses others.

    The first weights are `model.weights`, or else the model's own, or else drawn: by `seed`, which also
    decides simulated shots, or without one by PyTorch's generator.

    Every call has fresh shots. Frozen weights and constant inputs are not shifted. A seeded script that is
    run again, from its top or from a `state_dict`, replays the folder's counts for free. `spent` includes a
    DataLoader's workers only with a `folder`.

    Second derivatives are refused, and so are input gradients for the amplitude and basis encodings.
    """

    def __init__(
        self,
        model: Model,
        device: DeviceSource = "fake_torino",
        *,
        shots: int | None = None,
        simulator: str | None = None,
        copies: int | str = 1,
        mitigation: str | tuple[str, ...] = (),
        budget: float | Mapping[str, float] | None = None,
        folder: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        parameters: dict[str, Any] = {"shots": shots, "simulator": simulator, "copies": copies}
        parameters |= {"mitigation": mitigation, "budget": budget, "seed": seed}
        settings = dict(settings or {})
        check_given_once(QNNLayer, parameters, _FIELDS, settings)
        check_measuring(settings, also=_OWN_SETTINGS)
        fields = {field: parameters[name] for name, field in _FIELDS.items()}
        job, loaded = job_on(device, fields | settings)
        self.shots = _shots(job)
        kept = None if folder is None else Path(folder)
        Wallet(job.budget, kept).require_folder(job.device, is_cloud(job.device))
        if model.mixed_features or model.head.weights:
            raise InputError(
                "model has classical layers of its own. Use torch.nn.Linear around a plain circuit."
            )
        self.model = model.observing(job.model.observables) if job.model.observables else model
        believed = device_for(job, loaded)
        if not (kept and (kept / MEASUREMENTS).exists()):  # without an option, its counts would not be found
            check_options(job.cloud, believed.profile, believed.name)
        self.station = Station(self.model, believed, job, kept)
        self.weight = torch.nn.Parameter(self._start(job))
        self._turns = Turns()

    @property
    def spent(self) -> Cost:
        """On an offline device, what the real one would have cost."""
        return self.station.spent

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if inputs.shape[-1:] != (self.model.features,):
            raise InputError(f"inputs has shape {tuple(inputs.shape)}; expected (…, {self.model.features}).")
        if inputs.requires_grad and isinstance(self.model.transform, Amplitudes | Bits):
            raise InputError("The amplitude and basis encodings give no gradient for inputs. Detach them.")
        rows = inputs.reshape(-1, self.model.features)
        outputs = _Measured.apply(rows, self.weight, self, torch.is_grad_enabled())
        return outputs.reshape(*inputs.shape[:-1], self.model.readouts)

    def extra_repr(self) -> str:
        return f"{self.station.device.name}, features={self.model.features}, shots={self.shots}"

    def _start(self, job: Job) -> torch.Tensor:
        """PyTorch's generator is always drawn from, so that the layers after this one start alike."""
        drawn = self._drawn(None)
        if job.model.weights is not None:
            start = drawn.new_tensor(start_weights(job, self.model))
        elif self.model.start is not None:
            start = drawn.new_tensor(self.model.start)
        elif "seed" in job.model_fields_set:
            start = self._drawn(torch.Generator().manual_seed(job.seed))
        else:
            return drawn
        if not self.station.earlier_spelling or torch.equal(start, drawn):
            return start
        cause = (
            f"{self.station.wallet.folder} was begun by an earlier hwqnn, whose layers always drew their "
            "first weights from PyTorch's generator."
        )
        if job.model.weights is not None:
            raise InputError(f"{cause} To resume it remove model.weights, or else choose a new folder.")
        log.warning("%s So does this one, lest it pay again. To start otherwise, choose a new folder.", cause)
        return drawn

    def _drawn(self, generator: torch.Generator | None) -> torch.Tensor:
        turns = (2 * torch.rand(self.model.weights, generator=generator) - 1) * np.pi
        turns[list(self.model.scale_weights)] = 1.0
        return turns

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """The turns go in the metadata, so that the entries stay tensors of fixed shapes."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]]["turns"] = asdict(self._turns)

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *more: Any) -> None:
        super()._load_from_state_dict(state, prefix, metadata, *more)
        if "turns" in metadata:
            self._turns = Turns(**deepcopy(metadata["turns"]))

    def _read(self, angles: Floats, slots: Ints, tracked: bool) -> tuple[Floats, Floats]:
        """Outputs, and their derivatives by the gate angles in `slots`.

        Calls that autograd has not `tracked` are counted apart, so that a look at the loss cannot take the
        counts of a training step.
        """
        slopes = np.zeros((len(angles), self.model.readouts, angles.shape[1]))
        if not len(angles):
            return slopes[..., 0], slopes
        stream = "tracked" if tracked else "untracked"
        if self.shots and (worker := torch.utils.data.get_worker_info()):
            wallet = self.station.wallet
            if wallet.budget.is_set and wallet.folder is None:
                raise InputError("folder is missing, and a DataLoader's workers need one to share a budget.")
            stream += f" in worker {worker.seed}"  # each has a copy of the turns, and a seed for the epoch
        reading = self.station.read(angles, self.shots, slots, self._turns, stream)
        slopes[..., slots] = reading.difference.mean[0] / 2
        return reading.output.mean[0], slopes


class _Measured(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: torch.Tensor, weight: torch.Tensor, layer: QNNLayer, tracked: bool
    ) -> torch.Tensor:
        context.layer = layer
        context.save_for_backward(inputs, weight)
        angles = layer.model.angles(_array(weight), _array(inputs))
        outputs, _ = layer._read(angles, np.empty(0, np.int64), tracked)
        dtype = inputs.dtype if inputs.is_floating_point() else weight.dtype
        return torch.as_tensor(outputs, dtype=dtype, device=inputs.device)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple[Any, ...]:
        needed = context.needs_input_grad[:2]
        return *_Gradient.apply(*context.saved_tensors, upstream, context.layer, needed), None, None


class _Gradient(torch.autograd.Function):
    """A step of the graph in its own right, so that differentiating it cannot pass for zero."""

    @staticmethod
    def forward(
        context: Any,
        inputs: torch.Tensor,
        weight: torch.Tensor,
        upstream: torch.Tensor,
        layer: QNNLayer,
        needed: tuple[bool, bool],
    ) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        model, (for_inputs, for_weight) = layer.model, needed
        angle_map, weights, values = model.angle_map, _array(weight), model.inputs(_array(inputs))
        wanted = (
            angle_map.uses_input.any(axis=1) & for_inputs | angle_map.uses_weight.any(axis=1) & for_weight
        )
        _, slopes = layer._read(angle_map(weights, values), np.flatnonzero(wanted), tracked=True)
        slopes = (slopes * _array(upstream)[..., None]).sum(axis=1, keepdims=True)
        by_inputs = angle_map.to_inputs(slopes, weights, values)[:, 0]
        if isinstance(model.transform, Projection | Formulas):
            by_inputs = model.transform.backward(_array(inputs), by_inputs)
        by_weight = angle_map.to_weights(slopes, weights, values).sum(axis=(0, 1))
        return (
            inputs.new_tensor(by_inputs) if for_inputs else None,
            weight.new_tensor(by_weight) if for_weight else None,
        )

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor) -> NoReturn:
        raise InputError(
            "QNNLayer has no second derivatives, and this loss holds one of its gradients. Write that "
            "gradient as a finite difference of the layer's outputs, or detach it."
        )


def _shots(job: Job) -> int | None:
    """None for exact outputs, once the other settings are known to suit them."""
    training = job.training
    if training.gradient not in ("auto", "parameter-shift"):
        raise InputError(
            f"training.gradient is {training.gradient!r}, and QNNLayer has only parameter-shift. Remove it."
        )
    if isinstance(training.shots, int):
        return training.shots
    if training.shots == "auto" and "shots" in training.model_fields_set:
        raise InputError("shots is 'auto', which needs a training to size them by. Give a number.")
    if is_cloud(job.device) or job.simulator != "twin":
        raise InputError("shots is missing, and only the twin gives exact outputs. Give a number.")
    if job.execution.copies not in (1, "auto"):
        raise InputError(f"copies is {job.execution.copies}, and exact outputs use one. Give shots too.")
    return None


def _array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
