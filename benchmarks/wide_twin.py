"""How true and how quick the twin is on whole chips, and whether it knows its own error. All simulated."""

import sys
from dataclasses import replace
from time import process_time

import numpy as np

import hwqnn
from benchmarks.wide_circuits import angles_at, by_state_vector, lattice, light_cone, tree
from hwqnn.arrays import Floats
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.wiring import Wiring
from hwqnn.twin.affordable import affordable_twin
from hwqnn.twin.choice import FULL, QUICK, is_simulable
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.engine import Engine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.graph import Limits
from hwqnn.twin.engines.propagation import PropagationEngine
from hwqnn.twin.engines.vector import VectorEngine

CHIP = 156  # a patch's read-outs each get the effort that they would among so many
WIDEST_DENSITY = 9
TRAINING_STEPS = 150


def against_density(layers: int) -> None:
    """Every read-out whose own gates fit a density matrix, with the whole chip's timing and every term."""
    device = hwqnn.load_device("fake_fez").typical(0)
    compiled = hwqnn.compile_model(lattice("fake_fez", layers), device)
    native, twin = compiled.native, hwqnn.Twin(compiled)
    angles = np.random.default_rng(0).uniform(-np.pi, np.pi, (4, native.slots))
    outputs, slopes = twin.slopes(angles)
    differences = []
    for column, wire in enumerate(native.readout):
        engine = DensityEngine(Fused(replace(native, readout=(wire,)), device.calibration, [device.noise]))
        if engine.width <= WIDEST_DENSITY:
            own, terms = engine.terms(angles)
            differences.append(np.abs(own[:, 0] - outputs[:, column]).max())
            differences.append(np.abs(terms[:, 0, :, 0] - slopes[:, column]).max())
    print(
        f"{layers} layers, {len(differences) // 2} read-outs against a density matrix: {max(differences):.0e}"
    )


def against_state_vectors(layers: int) -> None:
    model = lattice("fake_fez", layers)
    turns = np.random.default_rng(0).uniform(-np.pi, np.pi, (1, len(model.weight_parameters)))
    outputs = hwqnn.Twin(hwqnn.compile_model(model, "ideal")).at(angles_at(model, turns))[0]
    exact = [by_state_vector(*light_cone(model.graph, layers, qubit), turns[0]) for qubit in range(CHIP)]
    print(f"{layers} layers, {CHIP} read-outs against state vectors: {np.abs(outputs - exact).max():.0e}")


def trained_angles(engine: Engine, slots: int, rng: np.random.Generator) -> Floats:
    """Of new rows, after Adam has taught each output a row's class on `engine`, errors and all."""

    def drawn(count: int) -> tuple[Floats, Floats]:
        features = rng.normal(size=(count, 4))
        return np.column_stack([np.ones(count), features / 2]), features[:, :1] * features[:, 1:2] > 0

    weights = np.vstack([rng.uniform(-np.pi, np.pi, slots), rng.normal(0, 0.3, (4, slots))])
    mean, square = np.zeros((2, *weights.shape))
    for _ in range(TRAINING_STEPS):
        rows, classes = drawn(16)
        outputs, terms = engine.terms(rows @ weights)
        gradient = rows.T @ np.einsum("ro,ros->rs", outputs - classes, terms[..., 0])
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        weights -= 0.03 * mean / np.sqrt(square + 1e-12)
    return drawn(64)[0] @ weights


def stated_error(name: str, engine: Engine, exact: Engine, slots: int) -> None:
    rng, found = np.random.default_rng(0), []
    kinds = {
        "uniform": rng.uniform(-np.pi, np.pi, (64, slots)),
        "small": rng.normal(0, 0.2, (64, slots)),
        "trained": trained_angles(engine, slots, rng),
    }
    for kind, angles in kinds.items():
        true = np.sqrt(np.mean((engine.outputs(angles) - exact.outputs(angles)) ** 2))
        stated = np.sqrt(engine.squared_error(angles, None, None).mean())
        found.append(f"{kind} {true:.4f} ({stated / true:.2f}× stated)")
    print(f"{name}: true error at {', '.join(found)}", flush=True)


def truncation() -> None:
    for name, layers, whole in (
        ("fake_fez", 8, FULL),
        ("fake_emerald", 6, QUICK),
        ("fake_emerald", 10, FULL),
    ):
        circuit = Wiring.of(lattice(name, layers, 18)).circuit
        circuit = replace(circuit, readout=circuit.readout[::4])
        limits = Limits(whole.effort // CHIP, whole.edges // CHIP, whole.loss)
        engine = PropagationEngine(Fused(circuit, None), (), limits)
        stated_error(f"18 qubits of {name}, {layers} layers", engine, VectorEngine(circuit), circuit.slots)
    fez = hwqnn.load_device("fake_fez")
    with_noise("All of fake_fez, 2 layers", hwqnn.compile_model(lattice("fake_fez", 2), fez.typical(0)))
    # Under the median noise, since a drawn device's couplings leave the tree no exact twin.
    with_noise("A tree of 49 qubits", hwqnn.compile_model(tree(49), fez.typical()))


def with_noise(name: str, compiled: CompiledModel) -> None:
    quick, exact = (hwqnn.Twin(compiled, quick=quick) for quick in (True, False))
    assert "truncated" not in exact.method
    name += f", with noise, against {exact.method}"
    stated_error(name, quick.engines.chosen, exact.engines.chosen, compiled.native.slots)


def speed() -> None:
    """Of the twin that training uses, with every noise term."""
    for name, depths in (("fake_fez", (2, 3, 4, 6, 14)), ("fake_emerald", (2, 4, 8))):
        device = hwqnn.load_device(name).typical(0)
        for layers in depths:
            compiled, start = hwqnn.compile_model(lattice(name, layers), device), process_time()
            hwqnn.estimate_rate(compiled)
            rated, simulable = process_time(), is_simulable(compiled)
            line = f"{name}, {layers} layers: rates in {rated - start:.1f} s"
            if not simulable:
                print(f"{line}; no twin, said in {process_time() - rated:.1f} s", flush=True)
                continue
            angles = np.random.default_rng(0).uniform(-np.pi, np.pi, (64, compiled.native.slots))
            twin = affordable_twin(compiled)
            twin.local_slopes(angles[:1])
            built = process_time()
            twin.local_slopes(angles)
            row = (process_time() - built) / len(angles)
            error = np.sqrt(np.mean(twin.truncation_error(angles) ** 2))
            line += f"; {twin.method} in {built - rated:.1f} s"
            print(f"{line}, {row * 1e3:.2f} ms a row, error {error:.4f}", flush=True)


def exactness() -> None:
    against_density(2)
    for layers in (2, 3, 4):
        against_state_vectors(layers)


if __name__ == "__main__":
    for part in (exactness, truncation, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
