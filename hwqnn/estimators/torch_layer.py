"""A QNN as a PyTorch layer, on the twin or on a device."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.backends.options import check_options
from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import is_cloud
from hwqnn.errors import InputError, optional_import
from hwqnn.estimators.parameters import check_given_once, checked_model, weights_for_raw_rows
from hwqnn.execution.wallet import MEASUREMENTS, Wallet
from hwqnn.job.job import DeviceSource, Job, job_on
from hwqnn.model.formulas import Formulas
from hwqnn.model.model import Model
from hwqnn.model.transforms import Amplitudes, Bits, Projection
from hwqnn.prediction.experiment import device_for
from hwqnn.runs.hybrid import Hybrid
from hwqnn.runs.layer_gradients import Pullback
from hwqnn.runs.settings import check_exact, check_measuring
from hwqnn.runs.station import Station
from hwqnn.runs.turns import Turns

if TYPE_CHECKING:
    import torch
else:
    torch = optional_import("torch", "torch", "QNNLayer")

log = logging.getLogger("hwqnn")

# The field of a job that each parameter sets.
_FIELDS = {
    "shots": "training.shots",
    "gradient": "training.gradient",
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
_MARK = "last_call"  # in a state_dict


class QNNLayer(torch.nn.Module):
    """Maps angles of shape (…, features) to P(1) on each read-out, of shape (…, read-outs).

    Without `shots`, outputs and gradients are the twin's, exact under the device's noise. With them, outputs
    are measured. A cloud device needs `shots`, a `budget` and a `folder`, and logs a quote before the first
    shot. `hwqnn.status`, `hwqnn.compare` and `hwqnn report` take the folder.

    Every call has fresh shots. A seeded script that is run again, from its top or from a `state_dict`,
    replays the folder's counts for free.

    Second derivatives are refused, and so are input gradients for the amplitude and basis encodings.

    Args:
        model: The circuit, with no classical layers of its own.
        device: A name, a calibration file, a `Device` or a Qiskit backend.
        shots: For each circuit.
        gradient: "twin" differentiates the twin, for free, and warns if that misses the measured outputs.
            "parameter-shift" measures two circuits for each group of angles that autograd asks about, and
            "spsa" two for each row, with so much noise that layers before this one need a lower learning
            rate. "auto" is the first where the twin is exact, and else the second.
        simulator: Offline only: "twin", which is the default, "aer" or "braket".
        copies: As in a job file, and so is `mitigation`. More than one can cost less, but a layer does not
            trim them, so they train worse where angles are off.
        budget: Dollars, or a mapping such as `{"qpu_seconds": 300}`. It covers all that is in `folder`.
        folder: Keeps the counts, and the twin that the layer began with.
        settings: `model.weights`, `model.observables`, and other fields of a job that decide a measurement.
        seed: Of simulated shots, and of the first weights if neither `settings` nor the model has any.
            Without one, PyTorch's generator draws them.
    """

    def __init__(
        self,
        model: Model,
        device: DeviceSource = "fake_torino",
        *,
        shots: int | None = None,
        gradient: str = "auto",
        simulator: str | None = None,
        copies: int | str = 1,
        mitigation: str | tuple[str, ...] = (),
        budget: float | Mapping[str, float] | None = None,
        folder: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        parameters: dict[str, Any] = {"shots": shots, "gradient": gradient, "simulator": simulator}
        parameters |= {"copies": copies, "mitigation": mitigation, "budget": budget, "seed": seed}
        settings = dict(settings or {})
        check_given_once(QNNLayer, parameters, _FIELDS, settings)
        check_measuring(settings, also=_OWN_SETTINGS)
        fields = {field: parameters[name] for name, field in _FIELDS.items()}
        job, loaded = job_on(device, fields | settings)
        shots = _shots(job)
        kept = None if folder is None else Path(folder)
        Wallet(job.budget, kept).require_folder(job.device, is_cloud(job.device))
        if checked_model(model).mixed_features or model.head.weights:
            raise InputError(
                "model has classical layers of its own. Use torch.nn.Linear around a plain circuit, "
                "such as a lattice with encoding='reuploading'."
            )
        self.model = model.observing(job.model.observables) if job.model.observables else model
        believed = device_for(job, loaded)
        if not (kept and (kept / MEASUREMENTS).exists()):  # without an option, its counts would not be found
            check_options(job.cloud, believed.profile, believed.name)
        if job.execution.copies == "auto" and shots is None:
            job = job.with_({"execution.copies": 1})
        # On other qubits, a script that is run again would pay for all its steps again.
        self.station = Station(self.model, believed, job, kept, stays=True)
        self.weight = torch.nn.Parameter(self._start(job))
        self._hybrid = Hybrid(self.station, shots)

    @property
    def shots(self) -> int | None:
        """For each circuit; None for exact outputs."""
        return self._hybrid.shots

    @property
    def gradient(self) -> str:
        """Where gradients come from, with "auto" decided."""
        return self._hybrid.gradient

    @property
    def spent(self) -> Cost:
        """On an offline device, what the real one would have cost. A DataLoader's workers need a `folder`."""
        return self.station.spent

    def price(self, rows: int, steps: int = 1) -> Cost:
        """What so many passes forwards and backwards cost, each with so many rows. Nothing is spent.

        Measured gradients come to less where the weights are frozen or the inputs need none.
        """
        for name, count, least in (("rows", rows, 1), ("steps", steps, 0)):
            if not isinstance(count, Integral) or count < least:
                raise InputError(f"{name} is {count!r:.40}; expected a whole number, at least {least}.")
        return self._hybrid.price(int(rows)).times(int(steps))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not isinstance(inputs, torch.Tensor):
            raise InputError(f"inputs is a {type(inputs).__name__}; expected a tensor.")
        if inputs.shape[-1:] != (self.model.features,):
            raise InputError(f"inputs has shape {tuple(inputs.shape)}; expected (…, {self.model.features}).")
        if inputs.requires_grad and isinstance(self.model.transform, Amplitudes | Bits):
            raise InputError("The amplitude and basis encodings give no gradient for inputs. Detach them.")
        rows = inputs.reshape(-1, self.model.features)
        outputs = _Measured.apply(rows, self.weight, self, torch.is_grad_enabled())
        return outputs.reshape(*inputs.shape[:-1], self.model.readouts)

    def extra_repr(self) -> str:
        name, features = self.station.device.name, self.model.features
        return f"{name}, features={features}, shots={self.shots}, gradient={self.gradient!r}"

    def _start(self, job: Job) -> torch.Tensor:
        """PyTorch's generator is always drawn from, so that the layers after this one start alike."""
        drawn = self._drawn(None)
        if job.model.weights is not None:
            start = drawn.new_tensor(weights_for_raw_rows(job, self.model))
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
        """The turns go in the metadata, so that the entries stay tensors of fixed shapes.

        Formats such as safetensors keep only the entries. From the mark, the folder gives the turns back.
        """
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + _MARK] = torch.tensor(self._hybrid.turns.mark)
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]]["turns"] = asdict(self._hybrid.turns)

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *more: Any) -> None:
        mark = state.pop(prefix + _MARK, None)  # from PyTorch's own copy
        super()._load_from_state_dict(state, prefix, metadata, *more)
        if "turns" in metadata:
            self._hybrid.turns = Turns(**deepcopy(metadata["turns"]))
        elif mark is not None and not mark.is_floating_point():  # a cast to floats has lost its digits
            self._hybrid.go_back_to(int(mark))

    def _worker(self) -> str:
        """Each of a DataLoader's workers has a copy of the turns, and a seed for the epoch."""
        worker = torch.utils.data.get_worker_info()
        if not (self.shots and worker):
            return ""
        if self.station.wallet.budget.is_set and self.station.wallet.folder is None:
            raise InputError("folder is missing, and a DataLoader's workers need one to share a budget.")
        return str(worker.seed)


class _Measured(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: torch.Tensor, weight: torch.Tensor, layer: QNNLayer, tracked: bool
    ) -> torch.Tensor:
        context.layer, context.pullback = layer, None
        context.save_for_backward(inputs, weight)
        angles = layer.model.angles(_array(weight), _array(inputs))
        outputs = layer._hybrid.outputs(angles, tracked, layer._worker())
        dtype = inputs.dtype if inputs.is_floating_point() else weight.dtype
        return torch.as_tensor(outputs, dtype=dtype, device=inputs.device)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple[Any, ...]:
        layer, needed = context.layer, context.needs_input_grad[:2]
        inputs, weight = context.saved_tensors
        angles = layer.model.angles(_array(weight), _array(inputs))
        context.pullback = layer._hybrid.pullback(angles, needed, context.pullback, layer._worker())
        return *_Gradient.apply(inputs, weight, upstream, layer.model, context.pullback, needed), None, None


class _Gradient(torch.autograd.Function):
    """A step of the graph in its own right, so that differentiating it cannot pass for zero."""

    @staticmethod
    def forward(
        context: Any,
        inputs: torch.Tensor,
        weight: torch.Tensor,
        upstream: torch.Tensor,
        model: Model,
        pullback: Pullback,
        needed: tuple[bool, bool],
    ) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        for_inputs, for_weight = needed
        angle_map, weights, values = model.angle_map, _array(weight), model.inputs(_array(inputs))
        slopes = pullback(_array(upstream))[:, None]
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
    if isinstance(training.shots, int):
        return training.shots
    if training.shots == "auto" and "shots" in training.model_fields_set:
        raise InputError("shots is 'auto', which needs a training to size them by. Give a number.")
    check_exact(job, "missing")
    return None


def _array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
