import inspect
from pathlib import Path

import numpy as np
import pytest
from braket.circuits import Circuit, FreeParameter, Instruction, gates, observables
from qiskit import QuantumCircuit
from qiskit.circuit.library import RYGate
from qiskit.quantum_info import Operator

from hwqnn.errors import InputError
from hwqnn.model.qasm import from_qasm
from hwqnn.model.spec import ModelSpec
from tests.model.exports import outcomes
from tests.model.reference import lowered_outputs

FILES = Path(__file__).with_name("files")
TWELVE = np.arange(1, 13) / 10
HEAD = 'OPENQASM 3.0;\ninclude "stdgates.inc";\ninput float x;\nqubit[3] q;\n'


@pytest.mark.parametrize(
    ("name", "row", "weights", "right"),
    [
        ("gate-argument-order.qasm", [1.1], [0.2], 0.2911),
        ("twelve-weights-export.qasm", [0.5, 0.9], TWELVE, 0.5941),
        ("hwqnn-own-export.qasm", [0.5, 0.9], TWELVE, 0.5941),
        ("pretranspiled.qpy", [0.5, 0.9], [0.3, -0.8], 0.1084),
        ("zz-class-export.qasm", [0.5, 0.9], TWELVE[:4], 0.5272),
        ("braket-export.qasm", [0.5, 0.9], [0.3], 0.3103),
        ("function-angle.qasm", [0.5, 0.9], [0.3], 0.4795),
        ("power-angle.qasm", [0.5, 0.9], [0.3], 0.2489),
        ("for-loop.qasm", [0.5, 0.9], [0.3], 0.2789),
        ("array-input.qasm", [0.5, 0.9], [0.3], 0.3103),
    ],
)
def test_files_give_their_known_outputs(name, row, weights, right):
    model = ModelSpec(circuit=str(FILES / name)).build(len(row))
    assert lowered_outputs(model, weights, row) == pytest.approx([right], abs=5e-5)


def test_random_circuits_with_custom_gates_read_back(tmp_path):
    found = outcomes(6, tmp_path)
    assert found["logical", "equal"] == found["compiled", "equal"] == 6
    assert found["Qiskit", "equal"] and not any(outcome.startswith("wrong") for _, outcome in found)


def test_an_export_that_applies_a_gates_arguments_twice_is_refused():
    exported = "gate cell(x) _gate_q_0 { ry(2 * x) _gate_q_0; } cell(2 * x) q[0];"
    with pytest.raises(InputError, match="applied twice"):
        from_qasm(HEAD + exported, "The file")


def unitary(text, x=0.4):
    circuit = from_qasm(text, "The file").remove_final_measurements(inplace=False)
    return Operator(circuit.assign_parameters([x] * circuit.num_parameters))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("ry(-x**2 + 2**-1 + sqrt(x) / 2) q[0];", f"ry({-0.16 + 0.5 + 0.4**0.5 / 2}) q[0];"),
        ("const int n = 7 / 2; const float a = 1/2 * τ; ry(a / n) q[n / 2];", f"ry({np.pi / 3}) q[1];"),
        ("for int i in [2:-1:1] { cx q[i], q[i - 1]; }", "cx q[2], q[1]; cx q[1], q[0];"),
        ("for float a in {0.1, 0.2} rx(a) q[-1];", "rx(0.3) q[2];"),
        ("for uint i in [0:2] { if (i % 2 == 0) h q[i]; else y q[i]; }", "h q[0]; y q[1]; h q[2];"),
        ("float a = 0; for int i in [1:3] { a += i * x; } ry(a) q[0];", "ry(2.4) q[0];"),
        ("array[float, 2, 2] a = {{1, 2}, {3, 4}}; U(a[1, 0], a[0][1], 0) q[0];", "U(3, 2, 0) q[0];"),
        ("let pair = q[1:2]; h q; cx q[0], pair;", "h q[0]; h q[1]; h q[2]; cx q[0], q[1]; cx q[0], q[2];"),
        ("def f(float a) -> float { return 2 * a; } def g(float a, qubit b) { ry(f(a)) b; } g(x, q[1]);",
         "ry(0.8) q[1];"),
        ("gate g(x) b, a { ry(x) a; cx a, b; } inv @ g(1) q[0], q[1];", "cx q[1], q[0]; ry(-1) q[1];"),
        ("gate g a { gphase(x); h a; } ctrl @ g q[2], q[0];", "p(0.4) q[2]; ch q[2], q[0];"),
        ("negctrl @ ctrl @ x q[2], q[0], q[1];", "x q[2]; ccx q[2], q[0], q[1]; x q[2];"),
        ("pow(-2) @ rx(x) q[0]; ctrl @ pow(1/2) @ z q[0], q[1];", "rx(-0.8) q[0]; cp(pi / 2) q[0], q[1];"),
        ("angle a = 3 * pi / 2; a += pi; ry(a / 2) q[0];", "ry(pi / 4) q[0];"),
        ("angle[32] a = 3 * pi / 2; ry((a + a) / 2) q[0]; rx(-a / 2) q[0];", "ry(pi/2) q[0]; rx(pi/4) q[0];"),
        ("bool b = false; b = 5; uint[3] k = 7; int[3] m = -4; ry(b + k + m) q[0];", "ry(4) q[0];"),
        ("gate g(a) b { ry(1 / a + a / 4) b; } g(2) q[0]; rx(pi / 2**2) q[0];", "ry(1) q[0]; rx(pi/4) q[0];"),
        ("int k = floor(7.5) / 2 * 2; ry(k) q[0];", "ry(7) q[0];"),
        ("gate rzz(a) b, c { rx(a) c; } rzz(x) q[0], q[1]; barrier q; delay[5ns] q;", "rx(0.4) q[1];"),
    ],
)  # fmt: skip
def test_a_program_is_the_gates_that_it_stands_for(written, plain):
    assert unitary(HEAD + written).equiv(unitary(HEAD + plain))


def test_a_free_angle_under_two_controls_is_lowered(tmp_path):
    path = tmp_path / "model.qasm"
    path.write_text(HEAD + "h q[1:2]; ctrl(2) @ ry(x) q[1], q[2], q[0];")
    circuit = QuantumCircuit(3)
    circuit.h([1, 2])
    circuit.append(RYGate(0.4).control(2, annotated=True), [1, 2, 0])
    assert unitary(path.read_text()).equiv(Operator(circuit))
    model = ModelSpec(circuit=str(path)).build(1)
    assert lowered_outputs(model, [], [0.4]) == pytest.approx([np.sin(0.2) ** 2 / 4])


def test_each_of_brakets_gates_is_its_own_matrix():
    kinds = [
        kind for kind in vars(gates).values() if inspect.isclass(kind) and kind.__module__ == gates.__name__
    ]
    kinds = [kind for kind in kinds if kind not in (gates.Unitary, gates.PulseGate, gates.GPhase)]
    assert len(kinds) > 30
    for kind in kinds:
        gate = kind(*[0.3, 0.8, -1.1][: len(inspect.signature(kind).parameters)])
        # Under a control, so that the phase counts too.
        step = Instruction(gate, [3, 1, 2][: gate.qubit_count], control=0, control_state=[0])
        circuit = Circuit().i(range(4)).add_instruction(step)
        found = unitary(circuit.to_ir("OPENQASM").source).reverse_qargs()
        assert found.equiv(Operator(circuit.to_unitary())), kind


def test_brakets_result_types_and_verbatim_boxes_say_what_is_read(tmp_path):
    x, path = FreeParameter("x"), tmp_path / "model.qasm"
    for circuit in (
        Circuit().h(0).ry(1, (x + 1) / 2).expectation(observables.Z(), 1),
        Circuit().h(0).ry(1, (x + 1) / 2).probability([1]),
        Circuit().add_verbatim_box(Circuit().prx(40, 1, 0).prx(17, (x + 1) / 2, 0.1)).measure(17),
    ):
        path.write_text(circuit.to_ir("OPENQASM").source)
        model = ModelSpec(circuit=str(path)).build(1)
        assert lowered_outputs(model, [], [0.4]) == pytest.approx([np.sin(0.35) ** 2])


def doubling(body):
    return "gate g0(a) b { ry(a) b; }" + "".join(
        f"gate g{i + 1}(a) b {{ {body.replace('G', f'g{i}')} }}" for i in range(40)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ry(x^2) q[0];", r"line 5: .* A power is \*\*"),
        ("for int i in [1:2] ry(i / 2) q[0];", "1/2 divides integers"),
        ("int n = 2; ry(1 / n) q[0];", "1/2 divides integers"),
        ("int n = 2; ry(2**n / 3) q[0];", "4/3 divides integers"),
        ("int n = -1; ry(n % 3) q[0];", "remainder of a negative"),
        ("uint[2] k = 5;", "5 does not fit"),
        ("uint k = 0; k -= 1;", "-1 does not fit"),
        ("int[3] k = 3; k += 1;", "4 does not fit"),
        ("for uint[1] i in [0:2] h q[i];", "2 does not fit"),
        ("array[int[2], 1] a = {2};", "2 does not fit"),
        ("def f(uint[2] k) { } f(4);", "4 does not fit"),
        ("angle[4] a = 1;", "4 bits would round"),
        ("ry(float[16](0.1)) q[0];", "16 bits would round"),
        ("input angle[8] w;", "8 bits would round"),
        ("angle a = x; ry(a / 2) q[0];", "would wrap"),
        ("const int n = 2; n = 3;", "n is no variable"),
        ("pi = 3;", "pi is no variable"),
        ("h q[0]; ? h q[1];", "line 5: token recognition"),
        ("ry(y) q[0];", "'y' is not declared"),
        ("cnott q[0], q[1];", "Did you mean 'cnot'"),
        ("ry(x, x) q[0];", "angles for ry is 2; expected 1"),
        ("cx q[0], q[0];", "same qubit twice"),
        ("h q[3];", "out of range"),
        ("ry(1 / 0) q[0];", "by zero"),
        ("ry(2**2**2**99) q[0];", "line 5"),
        ("if (x > 0) h q[0];", "only enter a gate's angle"),
        ("bit c = measure q[0]; if (c) h q[1];", "a measured bit"),
        ("while (true) { h q[0]; }", "WhileLoop is not supported"),
        ("pow(0.5) @ ry(x) q[0];", "fixed angles"),
        ('include "mine.inc";', "cannot be included"),
        ("h $0;", "names physical ones"),
        ("input float x;", "declared twice"),
        ("gate g a { g a; } g q[0];", "nested too deeply"),
        ("#pragma braket unitary([[0, 1.0], [1.0, 0]]) q[0]", "not supported"),
        ("#pragma braket result expectation x(q[0])", "not supported"),
        ("for int i in [0:10000000000] { }", "expands to more"),
        ("pow(1000000000) @ h q[0];", "expands to more"),
        ("input array[float, 1000, 1000] w;", "5,000 inputs and weights"),
        (doubling("G(a * sin(a)) b;") + "g40(x) q[0];", "2,000 operations"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        from_qasm(HEAD + text, "The file")


def test_openqasm_2_is_refused_for_having_no_parameters():
    with pytest.raises(InputError, match="OpenQASM 2, which has no parameters"):
        from_qasm('OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[1];\nh q[0];', "The file")
