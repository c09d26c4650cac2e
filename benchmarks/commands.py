"""The CPU seconds of each command and Python call in a new process, on a small and a large input.

    python -m benchmarks.commands [--against CHECKOUT] [--only REGEX] [--repeats N]

A command's time includes starting Python. A call's leaves out its set-up, and the imports of a first call.
Whatever compiles a kernel is timed again, unless it is marked as cold. Each checkout works in a folder of its
own, on the files that it wrote itself.
"""

import argparse
import compileall
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

WIDE = "--set device=fake_kingston --set model.qubits=50 --set model.layers=4"
COLD = "  # cold"
# What each of these writes, for later commands to read.
WRITERS = {
    "run quickstart --out quick": "quick",
    "init small.csv --label y": "small.yaml",
    "init large.csv --label y": "large.yaml",
    "run small.yaml --out small --set simulator=twin": "small",
    "run lattice --out chip": "chip",
}
COMMANDS = (
    "--help",
    "predict quickstart",
    f"predict quickstart{COLD}",
    "predict quickstart --set model.qubits=1 --set model.layers=1 --set data.features=1",
    "predict quickstart --set model.layers=32",
    "predict quickstart --set model.qubits=10 --set data.features=10",
    f"predict quickstart {WIDE}",
    *(f"predict quickstart --set device=fake_{name}" for name in ("emerald", "cepheus", "forte", "ibex")),
    "run quickstart --out quick",
    f"run quickstart --out cold{COLD}",
    "status quick",
    "resume quick",
    "report quick",
    "report quick --paper paper",
    "export quick --out quick.qasm",
    "calibration learn fake_torino quick",
    "init small.csv --label y",
    "init large.csv --label y",
    "predict small.yaml",
    "predict large.yaml --set data.train=90000",
    "run small.yaml --out small --set simulator=twin",
    "apply small small.csv --out small-out.csv",
    "apply small large.csv --out large-out.csv --shots exact",
    "advise quickstart",
    "plan small.yaml --set budget.usd=200",
    "plan quickstart --devices all",
    "sweep small.yaml --quick --grid model.layers=1,2,4 --seeds 4",
    "reproduce du --seeds 2",
    "predict lattice --set model.qubits=20",
    "predict lattice",
    "run lattice --out chip",
    "report chip --paper chip-paper",
    "calibration learn fake_fez chip --out chip.json",
    "bounds --weights 60 --shots 20 --batches 280 --steps 400 --rate 0.16 --samples 280",
    "devices",
    "calibration show fake_kingston",
    "calibration report fake_kingston",
    "schema",
)

# Each defines `prepare`, which takes a size and gives the call to time.
FIT = """
def prepare(rows):
    table = np.loadtxt("large.csv", delimiter=",", skiprows=1, max_rows=rows)
    return lambda: hwqnn.QNNClassifier("fake_fez").fit(table[:, :-1], table[:, -1])
"""
FROM_QNODE = """
import pennylane as qml
def prepare(qubits, layers):
    @qml.qnode(qml.device("default.qubit", wires=qubits))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(qubits))
        qml.StronglyEntanglingLayers(weights, range(qubits))
        return qml.expval(qml.Z(0))
    return lambda: hwqnn.Model.from_qnode(circuit, qubits, np.ones((layers, qubits, 3)))
"""
FROM_QISKIT = """
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit_machine_learning.neural_networks import EstimatorQNN
def prepare(qubits, layers):
    encoding, ansatz = zz_feature_map(qubits), real_amplitudes(qubits, reps=layers)
    network = EstimatorQNN(
        circuit=encoding.compose(ansatz), input_params=encoding.parameters, weight_params=ansatz.parameters
    )
    return lambda: hwqnn.Model.from_qiskit(network)
"""
PRICE = """
from hwqnn.estimators.torch_layer import QNNLayer
def prepare(qubits, rows):
    model = hwqnn.Model.reuploading(qubits, 3, qubits)
    return lambda: QNNLayer(model, "fake_fez", shots=256).price(rows=rows, steps=100)
"""
FEATURES = """
from qiskit.circuit import ParameterVector, QuantumCircuit
def prepare(qubits, rows):
    inputs, circuit = ParameterVector("x", qubits), QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.ry(inputs[qubit], qubit)
    for qubit in [*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)]:
        circuit.cz(qubit, qubit + 1)
    paulis = [f"{axis}{qubit}" for axis in "XYZ" for qubit in range(qubits)]
    model = hwqnn.Model.from_circuit(circuit, inputs=inputs, weights=[], observables=paulis)
    table = np.random.default_rng(0).uniform(0, 2, (rows, qubits))
    return lambda: hwqnn.QNNFeatures("fake_fez", model=model, shots=100).fit_transform(table)
"""
# The set-up, then the sizes of the untimed first call, a small input and a large one.
CALLS = {
    "QNNClassifier.fit": (FIT, "rows=40", "rows=200", "rows=100_000"),
    "from_qnode": (FROM_QNODE, "qubits=2, layers=1", "qubits=4, layers=3", "qubits=12, layers=20"),
    "from_qiskit": (FROM_QISKIT, "qubits=2, layers=1", "qubits=4, layers=3", "qubits=12, layers=20"),
    "layer.price": (PRICE, "qubits=2, rows=1", "qubits=4, rows=16", "qubits=40, rows=10_000"),
    "QNNFeatures": (FEATURES, "qubits=2, rows=2", "qubits=4, rows=100", "qubits=60, rows=10_000"),
}
PROGRAM = """
import time
import numpy as np
import hwqnn
{setup}
prepare({first})()
call = prepare({size})
start = time.process_time()
call()
print("CPU seconds:", time.process_time() - start)
"""


@dataclass(frozen=True)
class Case:
    name: str
    arguments: list[str]


def all_cases():
    for command in COMMANDS:
        yield Case(command, ["-m", "hwqnn", *shlex.split(command, comments=True)])
    for name, (setup, first, *sizes) in CALLS.items():
        for size in sizes:
            yield Case(f"{name}({size})", ["-c", PROGRAM.format(setup=setup, first=first, size=size)])


def chosen_cases(pattern):
    cases = list(all_cases())
    matching = [case for case in cases if re.search(pattern, case.name)]
    read = {argument for case in matching for argument in case.arguments}
    if "small" in read:
        read.add("small.yaml")
    return [case for case in cases if case in matching or WRITERS.get(case.name) in read]


def write_table(path, rows):
    table = np.random.default_rng(0).normal(size=(rows, 8)) * np.linspace(3, 1, 8)
    labelled = np.column_stack([table, table[:, 0] + table[:, 1] > 0])
    np.savetxt(path, labelled, "%.5g", ",", header=",".join("abcdefghy"), comments="")


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Checkout:
    def __init__(self, source, folder):
        self.folder = folder
        self.environment = os.environ | {"PYTHONPATH": str(source.resolve()), "NUMBA_DEBUG_CACHE": "1"}
        self.written = {}
        compileall.compile_dir(source / "hwqnn", quiet=1)  # as an install does
        folder.mkdir()
        write_table(folder / "small.csv", 200)
        write_table(folder / "large.csv", 100_000)

    def seconds(self, case):
        """Raises `CalledProcessError` if the checkout cannot run the case."""
        seconds, output = self._run(case)
        if "[cache] data saved" in output and not case.name.endswith(COLD):
            seconds, output = self._run(case)
        own = re.search(r"^CPU seconds: (.*)$", output, re.MULTILINE)
        return float(own[1]) if own else seconds

    def _run(self, case):
        # A repeat would otherwise resume a finished run, or find its kernels.
        for path in self.written.pop(case.name, ()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=self.folder)} if case.name.endswith(COLD) else {}
        before, start = set(self.folder.iterdir()), children_seconds()
        done = subprocess.run(
            [sys.executable, *case.arguments],
            cwd=self.folder,
            env=self.environment | cache,
            capture_output=True,
            text=True,
            check=True,
        )
        self.written[case.name] = set(self.folder.iterdir()) - before
        return children_seconds() - start, done.stdout


def last_line(error):
    return error.stderr.strip().rpartition("\n")[2]


def compared(case, ours, theirs, repeats):
    """The checkouts take turns, so that a busy spell slows both. The least time of each counts."""
    own, other, refusal = [], [], ""
    for _ in range(repeats):
        own.append(ours.seconds(case))
        if theirs and not refusal:
            try:
                other.append(theirs.seconds(case))
            except subprocess.CalledProcessError as error:
                refusal = f"  (the other fails: {last_line(error):.80})"
    against = f"{min(other):7.2f} s {min(own) / min(other):5.2f}×" if other else " " * 16 * bool(theirs)
    return f"{min(own):7.2f} s {against}  {case.name}{refusal}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="adds its times, and ours over them")
    parser.add_argument("--only", default="", metavar="REGEX", help="with the commands whose files they read")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    if options.against and not (options.against / "hwqnn").is_dir():
        parser.error(f"{options.against} is not a checkout of hwqnn")
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        ours = Checkout(Path(__file__).parents[1], Path(folder, "ours"))
        theirs = options.against and Checkout(options.against, Path(folder, "theirs"))
        for case in chosen_cases(options.only):
            try:
                print(compared(case, ours, theirs, options.repeats), flush=True)
            except subprocess.CalledProcessError as error:
                print(f"{case.name} failed: {last_line(error)}", flush=True)
                failed.append(case.name)
    sys.exit(f"Failed: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
