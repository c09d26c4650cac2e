"""Predict, train and compare quantum neural networks on real devices."""

from importlib import import_module

__version__ = "0.3.0"

# Loaded on first use, so that `hwqnn --help` does not import Qiskit or Numba.
_HOMES = {
    "HwqnnError": "errors",
    "InputError": "errors",
    "RunStopped": "errors",
    "Job": "job.job",
    "Prediction": "prediction.prediction",
    "predict": "prediction.prediction",
    "Advice": "prediction.advice",
    "advise": "prediction.advice",
    "Run": "runs.run",
    "open_run": "runs.run",
    "load_model": "runs.run",
    "run": "runs.running",
    "probe": "runs.probing",
    "resume": "runs.running",
    "status": "runs.manage",
    "cancel": "runs.manage",
    "compare": "experiments.comparison",
    "TrainedModel": "runs.trained",
    "Model": "model.model",
    "Device": "devices.device",
    "load_device": "backends.registry",
    "lattice_graph": "placement.graph",
    "compile_model": "placement.layout",
    "estimate_rate": "twin.rate",
    "Twin": "twin.twin",
    "noisy_probabilities": "twin.probabilities",
    "noisy_marginals": "twin.marginals",
    "learn_noise": "runs.past_counts",
    "learn_from": "runs.sources",
    "read_counts": "devices.readers.counts",
    "QNNClassifier": "estimators.sklearn",
    "QNNRegressor": "estimators.sklearn",
    "QNNFeatures": "estimators.features",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hwqnn' has no attribute {name!r}")
    return getattr(import_module(f"hwqnn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
