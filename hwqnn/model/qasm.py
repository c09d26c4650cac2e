"""Reads OpenQASM 3 by running it: loops are unrolled, and defined gates and subroutines are written out.

All work is counted as it is done, so a short text that stands for an enormous circuit is refused early.

See docs/reference/models.md.
"""

import re
from collections import ChainMap
from typing import Any

from antlr4 import CommonTokenStream, InputStream, PredictionMode
from antlr4.error.ErrorListener import ErrorListener
from openqasm3 import ast
from openqasm3.parser import QASMNodeVisitor, qasm3Lexer, qasm3Parser
from qiskit import QuantumCircuit
from qiskit.circuit import Clbit, Measure, Parameter, Reset
from qiskit.exceptions import QiskitError

from hwqnn.errors import InputError
from hwqnn.model.layers import MAX_PARAMETERS, MAX_QUBITS
from hwqnn.model.lowering import ON_PHYSICAL_QUBITS
from hwqnn.model.qasm_gates import GateList, Wire, check_count
from hwqnn.model.qasm_values import CONSTANTS, Evaluator, Free, Scope, Variable

MAX_CHARACTERS = 500_000  # the parser takes a few seconds over this many
_MAX_REGISTER = 5_000
_BRAKET_READOUT = re.compile(r"braket result (?:probability (.+)|(?:expectation|sample) z ?\(([^()]+)\))")
_BRAKET_NO_EFFECT = re.compile(r"braket (verbatim|result (probability( all)?|state_vector|amplitude .*))")


def from_qasm(text: str, source: str) -> QuantumCircuit:
    """The circuit in `text`, which `source` names in errors.

    A file that names physical qubits gives a circuit in which `$n` is qubit n, and says so in its metadata.
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{source} has over {MAX_CHARACTERS:,} characters. Save so large a circuit as QPY.")
    if not text.strip():
        raise InputError(f"{source} is empty.")
    if re.search(r"^\s*OPENQASM\s+2", text, re.MULTILINE):
        raise InputError(
            f"{source} is OpenQASM 2, which has no parameters for features or weights. "
            "Begin it with `OPENQASM 3.0;`, and declare each as in `input float x0;`."
        )
    statements = _parsed(text, source).statements
    program = _Program()
    try:
        program.run(statements, program.globals)
        return program.circuit()
    except IndexError:
        cause = "an index is out of range"
    except RecursionError:
        cause = "gates, subroutines or expressions are nested too deeply"
    except (ArithmeticError, TypeError, ValueError, RuntimeError, QiskitError) as error:
        cause = f"{error!s:.300}"
    raise InputError(f"{source}, line {program.line}: {cause}" + ("" if cause.endswith(("?", ".")) else "."))


class _Refusing(ErrorListener):
    def syntaxError(self, _: Any, token: Any, line: int, column: int, message: str, error: Any) -> None:
        raise InputError(
            f"line {line} has an unexpected {token.text!r}" if token else f"line {line}: {message}"
        )


def _parsed(text: str, source: str) -> ast.Program:
    """As `openqasm3.parse`, but first with ANTLR's quick prediction, which is over ten times faster."""
    for mode in (PredictionMode.SLL, PredictionMode.LL):
        lexer = qasm3Lexer(InputStream(text))
        parser = qasm3Parser(CommonTokenStream(lexer))
        parser._interp.predictionMode = mode  # ANTLR's Python runtime has no public way to set it
        for reader in (lexer, parser):
            reader.removeErrorListeners()
            reader.addErrorListener(_Refusing())
        try:
            return QASMNodeVisitor().visitProgram(parser.program())
        except Exception as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    raise InputError(f"{source} is not valid OpenQASM 3: {cause:.300}.")


class _Program:
    """A program as it runs. A name's value is a number, a `Free` angle, a wire, a bit, or a list of them."""

    def __init__(self) -> None:
        self.globals: Scope = ChainMap({}, dict(CONSTANTS))
        self.line = 0
        self._values = Evaluator(self._call)
        self._gates = GateList(self._values, self.globals, self.run)
        self._inputs = 0
        self._declared_qubits = 0
        self._physical: set[int] = set()
        self._bits: list[Clbit] = []
        self._measured: list[Clbit] = []  # the bit of each measurement in turn

    def circuit(self) -> QuantumCircuit:
        if self._physical and self._declared_qubits:
            raise InputError("the file both declares qubits and names physical ones. Use one kind")
        width = max(self._physical) + 1 if self._physical else self._declared_qubits
        circuit = QuantumCircuit(width, metadata={ON_PHYSICAL_QUBITS: bool(self._physical)})
        circuit.add_bits(self._bits)
        bits = iter(self._measured)
        for operation, wires in self._gates.steps:
            if wires:  # a global phase has none
                circuit.append(operation, wires, [next(bits)] if operation.num_clbits else [], copy=False)
        return circuit

    def run(self, statements: list[Any], scope: Scope) -> None:
        for statement in statements:
            self.line = statement.span.start_line
            self._values.spend(1)
            self._statement(statement, scope)

    def _statement(self, node: Any, scope: Scope) -> None:
        values = self._values
        match node:
            case ast.QuantumGate():
                self._gate(node.name.name, node.arguments, node, scope)
            case ast.QuantumPhase():
                self._gate("gphase", [node.argument], node, scope)
            case ast.QuantumGateDefinition():
                self._gates.define(node)
            case ast.SubroutineDefinition():
                values.subroutines[node.name.name] = node
            case ast.QubitDeclaration():
                _declare(scope, node.qubit, self._register(node.size, scope, self._new_wire))
            case ast.IODeclaration() if node.io_identifier.name == "input":
                _declare(scope, node.identifier, self._input(node.identifier.name, node.type, scope))
            case ast.ClassicalDeclaration(type=ast.BitType(size)) | ast.IODeclaration(type=ast.BitType(size)):
                _declare(scope, node.identifier, self._register(size, scope, self._new_bit))
                if isinstance(node, ast.ClassicalDeclaration):
                    self._initialize_bits(node, scope)
            case ast.ClassicalDeclaration() if node.init_expression is not None:
                value = values.typed(node.type, node.init_expression, scope)
                _declare(scope, node.identifier, Variable(node.type, value))
            case ast.ConstantDeclaration():
                _declare(scope, node.identifier, values.typed(node.type, node.init_expression, scope))
            case ast.AliasStatement():
                _declare(scope, node.target, values.value(node.value, scope))
            case ast.ClassicalAssignment(lvalue=ast.Identifier(name)):
                self._assign(name, node, scope)
            case ast.ForInLoop():
                self._loop(node, scope)
            case ast.BranchingStatement():
                holds = values.cast(ast.BoolType(), values.value(node.condition, scope, whole=True), scope)
                self.run(node.if_block if holds else node.else_block, scope.new_child())
            case ast.Box():
                self.run(node.body, scope.new_child())
            case ast.ExpressionStatement():
                values.value(node.expression, scope)
            case ast.QuantumMeasurementStatement(measure=ast.QuantumMeasurement(qubit)):
                self._measure(qubit, node.target, scope)
            case ast.QuantumReset():
                self._gates.add([(Reset(), (wire,)) for wire in self._wires(node.qubits, scope)])
            case ast.Pragma():
                self._pragma(" ".join(node.command.split()), scope)
            case ast.Include() if node.filename not in ("stdgates.inc", "qelib1.inc"):
                raise InputError(f"{node.filename!r} cannot be included. Copy its gates into this file")
            case ast.Include() | ast.QuantumBarrier() | ast.DelayInstruction():
                pass
            case _:
                raise InputError(
                    f"this {type(node).__name__} is not supported. A model is a fixed list of gates, "
                    "with `for` loops, and variables that are given a value when they are declared"
                )

    def _loop(self, node: ast.ForInLoop, scope: Scope) -> None:
        values = self._values
        items = node.set_declaration
        for item in (
            values.span(items, scope)
            if isinstance(items, ast.RangeDefinition)
            else values.value(items, scope)
        ):
            values.spend(1)
            counter = Variable(node.type, values.cast(node.type, item, scope))
            self.run(node.block, scope.new_child({node.identifier.name: counter}))

    def _register(self, size: Any, scope: Scope, new: Any) -> Any:
        if size is None:
            return new()
        count = self._values.integer(size, scope)
        if not 0 < count <= _MAX_REGISTER:
            raise InputError(f"a register has size {count:,}, and a model has at most {MAX_QUBITS} qubits")
        self._values.spend(10 * count)
        return [new() for _ in range(count)]

    def _new_wire(self) -> Wire:
        self._declared_qubits += 1
        return Wire(self._declared_qubits - 1)

    def _new_bit(self) -> Clbit:
        self._bits.append(Clbit())
        return self._bits[-1]

    def _initialize_bits(self, node: ast.ClassicalDeclaration, scope: Scope) -> None:
        if isinstance(node.init_expression, ast.QuantumMeasurement):
            self._measure(node.init_expression.qubit, node.identifier, scope)
        elif not isinstance(node.init_expression, ast.BitstringLiteral | ast.IntegerLiteral | None):
            raise InputError("a bit can only hold a measurement")

    def _input(self, name: str, kind: Any, scope: Scope) -> Any:
        if isinstance(kind, ast.ArrayType):
            size, *rest = kind.dimensions
            inner = ast.ArrayType(kind.base_type, rest) if rest else kind.base_type
            count = self._values.integer(size, scope)
            self._values.spend(abs(count))
            return [self._input(f"{name}[{index}]", inner, scope) for index in range(count)]
        if not isinstance(kind, ast.FloatType | ast.AngleType):
            raise InputError(f"the input {name} must be a float or an angle, or an array of them")
        self._values.check_precision(kind, scope)
        self._inputs += 1
        if self._inputs > MAX_PARAMETERS:
            raise InputError(f"there are more than the limit of {MAX_PARAMETERS:,} inputs and weights")
        return Free(Parameter(name), is_angle=isinstance(kind, ast.AngleType))

    def _assign(self, name: str, node: ast.ClassicalAssignment, scope: Scope) -> None:
        old = self._values.value(node.lvalue, scope)
        variable = scope[name]
        if not isinstance(variable, Variable) or isinstance(old, list):
            raise InputError(f"{name} is no variable that holds a number, and cannot be assigned to")
        new = node.rvalue
        if node.op.name != "=":
            new = ast.BinaryExpression(ast.BinaryOperator[node.op.name[:-1]], ast.Identifier(name), new)
        variable.value = self._values.typed(variable.kind, new, scope)

    def _call(self, call: ast.FunctionCall, scope: Scope) -> Any:
        routine = self._values.subroutines[call.name.name]
        check_count(call.name.name, "arguments", len(routine.arguments), len(call.arguments))
        inner = self.globals.new_child()
        for formal, given in zip(routine.arguments, call.arguments, strict=True):
            if isinstance(formal, ast.QuantumArgument):
                inner[formal.name.name] = self._values.value(given, scope)
            else:
                inner[formal.name.name] = Variable(formal.type, self._values.typed(formal.type, given, scope))
        last = routine.body[-1] if routine.body else None
        if not isinstance(last, ast.ReturnStatement):
            self.run(routine.body, inner)
            return None
        self.run(routine.body[:-1], inner)
        if last.expression is None or routine.return_type is None:
            return None
        return self._values.typed(routine.return_type, last.expression, inner)

    def _wires(self, operand: Any, scope: Scope) -> list[int]:
        if isinstance(operand, ast.Identifier) and operand.name.startswith("$"):
            label = int(operand.name[1:])
            if label > _MAX_REGISTER:
                raise InputError(f"no device has a qubit {operand.name:.20}")
            self._physical.add(label)
            return [label]
        return [wire.index for wire in _all_of(Wire, "qubit", self._values.value(operand, scope))]

    def _measure(self, operand: Any, target: Any, scope: Scope) -> None:
        wires = self._wires(operand, scope)
        self._gates.add([(Measure(), (wire,)) for wire in wires])
        if target is None:
            self._measured += [self._new_bit() for _ in wires]
            return
        bits = _all_of(Clbit, "bit", self._values.value(target, scope))
        check_count("the measurement", "bits", len(wires), len(bits))
        self._measured += bits

    def _pragma(self, command: str, scope: Scope) -> None:
        """Braket puts gates, noise and the read-out in pragmas, so its own cannot be skipped."""
        if not command.startswith("braket") or _BRAKET_NO_EFFECT.fullmatch(command):
            return
        read = _BRAKET_READOUT.fullmatch(command)
        if read is None:
            raise InputError(
                f"`#pragma {command:.60}` is not supported. Write the circuit in named gates, and measure it"
            )
        barrier: Any = _parsed(f"barrier {read[1] or read[2]};", "the pragma").statements[0]
        for operand in barrier.qubits:
            self._measure(operand, None, scope)

    def _gate(self, name: str, arguments: list[Any], node: Any, scope: Scope) -> None:
        given = (self._values.value(argument, scope) for argument in arguments)
        angles = [float(angle) if isinstance(angle, int | float) else angle for angle in given]
        operands = [self._wires(operand, scope) for operand in node.qubits]
        repeats = max(map(len, operands), default=1)
        if any(len(operand) not in (1, repeats) for operand in operands):
            raise InputError(f"{name} is given registers of different sizes")
        for turn in range(repeats):
            wires = tuple(operand[turn % len(operand)] for operand in operands)
            if len(set(wires)) < len(wires):
                raise InputError(f"{name} is given the same qubit twice")
            self._gates.call(name, angles, wires, node.modifiers, scope)


def _declare(scope: Scope, identifier: ast.Identifier, value: Any) -> None:
    if identifier.name in scope.maps[0]:
        raise InputError(f"{identifier.name} is declared twice")
    scope[identifier.name] = value


def _all_of(kind: type, word: str, value: Any) -> list[Any]:
    items = value if isinstance(value, list) else [value]
    if not items or not all(isinstance(item, kind) for item in items):
        raise InputError(f"a {word} or a register of them is expected")
    return items
