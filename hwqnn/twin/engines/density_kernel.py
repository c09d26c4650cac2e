"""The density matrix's inner loops. A state is 4ⁿ Pauli components; each is a register of rows.

A one-qubit matrix is 12 registers: rows X, Y and Z, since a channel leaves the I component alone. Each row
may belong to a device of its own, so the noise's numbers are registers too.
"""

from typing import Any

from hwqnn.twin.engines.lanes import (
    LANES,
    advance,
    aligned,
    cos_sin,
    floats,
    inline,
    kernel,
    load_turns,
    spread,
    step,
    store_rows,
)
from hwqnn.twin.engines.schedule import BLOCK, GROW

# Columns of the table of operations. The 16 from TARGETS on say where a block sends each component.
KIND, SIZE, STRIDE_A, STRIDE_B, RUN, TRAINED_A, TRAINED_B, TURNED, TARGETS = range(9)
# A block's registers: the factor on each of the 16 components, and then these of its turn about ZZ.
_COS, _SIN, _GAINS = 16, 17, 18


@inline
def _read(state: Any, stride: int) -> Any:
    return state[0], state[stride], state[2 * stride], state[3 * stride]


@inline
def _times(m: Any, v: Any) -> Any:
    i, x, y, z = v
    return (
        i,
        m[0] * i + m[1] * x + m[2] * y + m[3] * z,
        m[4] * i + m[5] * x + m[6] * y + m[7] * z,
        m[8] * i + m[9] * x + m[10] * y + m[11] * z,
    )


@inline
def _transposed_times(m: Any, v: Any) -> Any:
    i, x, y, z = v
    return (
        i + m[0] * x + m[4] * y + m[8] * z,
        m[1] * x + m[5] * y + m[9] * z,
        m[2] * x + m[6] * y + m[10] * z,
        m[3] * x + m[7] * y + m[11] * z,
    )


@inline
def _write(state: Any, stride: int, v: Any) -> None:
    state[0], state[stride], state[2 * stride], state[3 * stride] = v


def address(index: Any) -> Any:
    """Where a component lies. With strides that were plain powers of 4, a gate's 16 components would all
    compete for one cache set. The gaps keep the map linear in each base-4 digit."""
    return index + 2 * ((index >> 6) + (index >> 10) + (index >> 14))


_address = inline(address)


@inline
def _skip_digit(index: int, stride: int) -> int:
    """Open a zero base-4 digit in `index`, at the place of `stride`."""
    low = index & (stride - 1)
    return 4 * (index - low) + low


@inline
def _add_outer(sums: Any, left: Any, right: Any, inner: int, outer: int) -> None:
    """sums[i, j] += Σₖ left[i, k]·right[j, k], for a packed group `left` and a state's `right`."""
    for j in range(4):
        r0, r1, r2, r3 = _read(advance(right, j * outer), inner)
        for i in range(3):
            l0, l1, l2, l3 = _read(advance(left, 4 * i + 4), 1)
            sums[4 * i + j] = sums[4 * i + j] + l0 * r0 + l1 * r1 + l2 * r2 + l3 * r3


@inline
def _turn(state: Any, x: int, y: int, cos: Any, sin: Any) -> None:
    u, v = state[x], state[y]
    state[x], state[y] = cos * u - sin * v, cos * v + sin * u


@inline
def _turn_zz(state: Any, a: int, b: int, cos: Any, sin: Any) -> None:
    """RZZ turns XI into YZ and XZ into YI, and likewise with the qubits exchanged."""
    _turn(state, a, 2 * a + 3 * b, cos, sin)
    _turn(state, a + 3 * b, 2 * a, cos, sin)
    _turn(state, b, 2 * b + 3 * a, cos, sin)
    _turn(state, b + 3 * a, 2 * b, cos, sin)


@step
def _forward(operation: Any, gains: Any, matrices: Any, source: Any, target: Any, group: Any) -> None:
    size, digit_a, digit_b = operation[SIZE], operation[STRIDE_A], operation[STRIDE_B]
    a, b = _address(digit_a), _address(digit_b)
    if operation[KIND] == GROW:
        for index in range(size):
            at = _address(index)
            _write(advance(target, at), _address(size), (source[at], spread(0.0), spread(0.0), source[at]))
    elif operation[KIND] != BLOCK:
        for index in range(size // 4):
            target[_address(index)] = source[_address(_skip_digit(index, digit_a))]
    else:
        first = advance(matrices, 12 * operation[RUN])
        for index in range(size // 16):
            base = _address(_skip_digit(_skip_digit(index, min(digit_a, digit_b)), max(digit_a, digit_b)))
            for j in range(4):
                _write(advance(group, j), 4, _times(first, _read(advance(source, base + j * b), a)))
            for i in range(4):
                turned = _times(advance(first, 12), _read(advance(group, 4 * i), 1))
                for j in range(4):
                    target[base + operation[TARGETS + 4 * i + j]] = turned[j] * gains[4 * i + j]
            if operation[TURNED]:
                _turn_zz(advance(target, base), a, b, gains[_COS], gains[_SIN])


@step
def _backward(
    operation: Any, gains: Any, matrices: Any, source: Any, target: Any, group: Any, state: Any, pulls: Any
) -> None:
    """Carry the observable from `source` back to `target`, adding ∂output/∂matrix to `pulls`."""
    size, digit_a, digit_b = operation[SIZE], operation[STRIDE_A], operation[STRIDE_B]
    a, b = _address(digit_a), _address(digit_b)
    if operation[KIND] == GROW:
        for index in range(size):
            at = _address(index)
            target[at] = source[at] + source[at + 3 * _address(size)]
    elif operation[KIND] != BLOCK:
        for index in range(size // 4):
            traced = (source[_address(index)], spread(0.0), spread(0.0), spread(0.0))
            _write(advance(target, _address(_skip_digit(index, digit_a))), a, traced)
    else:
        first, pull = advance(matrices, 12 * operation[RUN]), advance(pulls, 12 * operation[RUN])
        second, half = advance(first, 12), advance(group, 16)
        for index in range(size // 16):
            base = _address(_skip_digit(_skip_digit(index, min(digit_a, digit_b)), max(digit_a, digit_b)))
            if operation[TURNED]:
                _turn_zz(advance(source, base), a, b, gains[_COS], spread(0.0) - gains[_SIN])
            for k in range(16):
                group[k] = source[base + operation[TARGETS + k]] * gains[k]
            if operation[TRAINED_A]:
                for i in range(1, 4):
                    _write(
                        advance(half, 4 * i), 1, _transposed_times(second, _read(advance(group, 4 * i), 1))
                    )
                _add_outer(pull, half, advance(state, base), b, a)
            for j in range(4):
                _write(advance(half, 4 * j), 1, _transposed_times(first, _read(advance(group, j), 4)))
            if operation[TRAINED_B]:
                _add_outer(advance(pull, 12), half, advance(state, base), a, b)
            for i in range(4):
                _write(
                    advance(target, base + i * a), b, _transposed_times(second, _read(advance(half, i), 4))
                )


@step
def _pull_coupling(operation: Any, observable: Any, state: Any, pulls: Any) -> None:
    """∂output/∂ln(1 − p) and ∂output/∂(ZZ angle), from the observable and the state just after a block."""
    digit_a, digit_b = operation[STRIDE_A], operation[STRIDE_B]
    a, b = _address(digit_a), _address(digit_b)
    by_rate = by_angle = spread(0.0)
    for index in range(operation[SIZE] // 16):
        base = _address(_skip_digit(_skip_digit(index, min(digit_a, digit_b)), max(digit_a, digit_b)))
        left, right = advance(observable, base), advance(state, base)
        for k in range(1, 16):
            by_rate = by_rate + left[operation[TARGETS + k]] * right[operation[TARGETS + k]]
        for x, y in ((a, 2 * a + 3 * b), (a + 3 * b, 2 * a), (b, 2 * b + 3 * a), (b + 3 * a, 2 * b)):
            by_angle = by_angle + left[y] * right[x] - left[x] * right[y]
    pulls[0], pulls[1] = by_rate, by_angle


@step
def _load_devices(constants: Any, members: Any, first_row: int, signs: Any, fixed: Any, gains: Any) -> None:
    """Put in each lane the constants of its row's device."""
    numbers = floats(fixed)
    for lane in range(LANES):
        member = members[min(first_row + lane, len(members) - 1)]
        for index in range(constants.shape[1]):
            numbers[index * LANES + lane] = constants[member, index]
    couplings = advance(fixed, constants.shape[1] - 2 * len(signs))
    for block in range(len(signs)):
        own = advance(gains, _GAINS * block)
        own[0] = spread(1.0)
        for k in range(1, 16):
            own[k] = spread(signs[block, k]) * couplings[2 * block]
        own[_COS], own[_SIN] = cos_sin(couplings[2 * block + 1])


@step
def multiply_runs(fixed: Any, slots: Any, starts: Any, turns: Any, matrices: Any, turned: Any) -> None:
    """Each run's matrix, and in `turned` what it is just after each rotation."""
    for run in range(len(starts) - 1):
        m = advance(matrices, 12 * run)
        for k in range(12):
            m[k] = fixed[12 * starts[run] + k]
        for index in range(starts[run] + 1, starts[run + 1]):
            slot, f = slots[index], advance(fixed, 12 * index)
            cos, sin, kept = turns[2 * slot], turns[2 * slot + 1], advance(turned, 12 * slot)
            for j in range(4):
                x, y, z = cos * m[j] - sin * m[4 + j], sin * m[j] + cos * m[4 + j], m[8 + j]
                kept[j], kept[4 + j], kept[8 + j] = x, y, z
                for i in range(0, 12, 4):
                    shift = f[i] if j == 0 else spread(0.0)
                    m[i + j] = shift + f[i + 1] * x + f[i + 2] * y + f[i + 3] * z


@step
def _pull_stretch(g: Any, before: Any, pulls: Any) -> None:
    """∂output/∂stretch, from the pull `g` on the product of the stretch and the matrix `before` it."""
    for i in range(0, 12, 4):
        pulls[i] = g[i]
        for k in range(3):
            b0, b1, b2, b3 = _read(advance(before, 4 * k), 1)
            pulls[i + 1 + k] = g[i] * b0 + g[i + 1] * b1 + g[i + 2] * b2 + g[i + 3] * b3


@step
def unwind_runs(
    fixed: Any, slots: Any, starts: Any, turns: Any, pulls: Any, turned: Any, terms: Any, by_fixed: Any,
    by_noise: bool,
) -> None:  # fmt: skip
    """From each run's pull to the sine and cosine terms of its rotations and, if asked, to its stretches."""
    for run in range(len(starts) - 1):
        g = advance(pulls, 12 * run)
        for index in range(starts[run + 1] - 1, starts[run], -1):
            slot, f = slots[index], advance(fixed, 12 * index)
            cos, sin, kept = turns[2 * slot], turns[2 * slot + 1], advance(turned, 12 * slot)
            if by_noise:
                _pull_stretch(g, kept, advance(by_fixed, 12 * index))
            sine = cosine = spread(0.0)
            for j in range(4):
                x = y = z = spread(0.0)
                for i in range(0, 12, 4):
                    x = x + f[i + 1] * g[i + j]
                    y = y + f[i + 2] * g[i + j]
                    z = z + f[i + 3] * g[i + j]
                sine = sine + y * kept[j] - x * kept[4 + j]
                cosine = cosine + x * kept[j] + y * kept[4 + j]
                g[j], g[4 + j], g[8 + j] = cos * x + sin * y, cos * y - sin * x, z
            terms[2 * slot], terms[2 * slot + 1] = sine, cosine
        if by_noise:
            for k in range(12):
                by_fixed[12 * starts[run] + k] = g[k]


def scratch_registers(blocks: int, slots: int, constants: int) -> int:
    """What `simulate` needs ahead of the states."""
    return 32 + (48 + _GAINS) * blocks + 16 * slots + 2 * constants


@kernel
def simulate(
    operations: Any, signs: Any, slots: Any, starts: Any, tape: Any, forward_steps: int, constants: Any,
    members: Any, picks: Any, angles: Any, outputs: Any, terms: Any, memory: Any,
) -> None:  # fmt: skip
    """Play the tape for each block of rows: the forward steps once, the rest once for each pick.

    A tape row is (operation, source, target, stored state); a stored state of −1 means forwards. Row r runs
    on the device `constants[members[r]]`. If `terms` has room after two for each slot, it also gets the
    derivatives by the constants.
    """
    runs, count, size = len(starts) - 1, angles.shape[1], constants.shape[1]
    by_noise = terms.shape[2] > 2 * count
    group = aligned(memory)
    matrices = advance(group, 32)
    pulls = advance(matrices, 12 * runs)
    turns = advance(pulls, 12 * runs)
    turned = advance(turns, 2 * count)
    fixed = advance(turned, 12 * count)
    gains = advance(fixed, size)
    row_terms = advance(gains, _GAINS * len(signs))
    by_fixed = advance(row_terms, 2 * count)
    states = advance(by_fixed, size)
    for index in range(2 * count):  # for the rotations that reach no read-out
        row_terms[index] = spread(0.0)
    for row in range(0, len(angles), LANES):
        changed = row == 0
        for other in range(max(row, LANES), min(row + LANES, len(angles))):
            changed |= members[other] != members[other - LANES]
        if changed:
            _load_devices(constants, members, row, signs, fixed, gains)
        load_turns(turns, angles, row, 1.0)
        multiply_runs(fixed, slots, starts, turns, matrices, turned)
        states[tape[0, 1]] = spread(1.0)
        for at, source, target, _ in tape[:forward_steps]:
            own = advance(gains, _GAINS * (operations[at, RUN] // 2))
            _forward(operations[at], own, matrices, advance(states, source), advance(states, target), group)
        final = advance(states, tape[forward_steps - 1, 2])
        for column, pick in enumerate(picks):
            group[0] = spread(0.5) - spread(0.5) * final[_address(pick)]
            store_rows(outputs, row, column, group)
        for column in range(terms.shape[1]):
            for index in range(12 * runs):
                pulls[index] = spread(0.0)
            for index in range(operations[-1, SIZE] // (1 if operations[-1, KIND] == BLOCK else 4)):
                states[_address(index)] = spread(-0.5 if index == picks[column] else 0.0)
            state = final
            for at, source, target, stored in tape[forward_steps:]:
                before, after, operation = advance(states, source), advance(states, target), operations[at]
                own = advance(gains, _GAINS * (operation[RUN] // 2))
                if stored < 0:
                    _forward(operation, own, matrices, before, after, group)
                    continue
                if by_noise and operation[KIND] == BLOCK:
                    _pull_coupling(operation, before, state, advance(by_fixed, size - runs + operation[RUN]))
                state = advance(states, stored)
                _backward(operation, own, matrices, before, after, group, state, pulls)
            unwind_runs(fixed, slots, starts, turns, pulls, turned, row_terms, by_fixed, by_noise)
            store_rows(terms, row, column, row_terms)
