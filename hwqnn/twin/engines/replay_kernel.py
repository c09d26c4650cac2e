"""The inner loops that replay parities' graphs for rows of angles, forwards and then backwards."""

from typing import Any

from hwqnn.twin.engines.density_kernel import multiply_runs, unwind_runs
from hwqnn.twin.engines.graph_kernel import FACTOR, SOURCE, TARGET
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
from hwqnn.twin.engines.steps import factor_count

_factor_count = inline(factor_count)
# Columns of the table of graphs: where its edges and its runs lie among those of all.
FIRST_EDGE, END_EDGE, FIRST_RUN, END_RUN = range(4)


def scratch_registers(factors: int, constants: int, slots: int, nodes: int) -> int:
    return 2 * factors + constants + 16 * slots + 2 + 2 * nodes


@step
def _load_factors(
    slots: Any, starts: Any, constants: Any, members: Any, angles: Any, row: int, factors: Any, fixed: Any,
    turns: Any, turned: Any,
) -> None:  # fmt: skip
    """The factors of the rows from `row` on. Those of the devices stay from the rows before, if they can."""
    runs = len(starts) - 1
    changed = row == 0
    for other in range(max(row, LANES), min(row + LANES, len(angles))):
        changed |= members[other] != members[other - LANES]
    if changed:
        numbers = floats(fixed)
        for lane in range(LANES):
            member = members[min(row + lane, len(members) - 1)]
            for index in range(constants.shape[1]):
                numbers[index * LANES + lane] = constants[member, index]
        couplings, gains = advance(fixed, constants.shape[1] - runs), advance(factors, 12 * runs)
        for block in range(runs // 2):
            spared = couplings[2 * block]
            cos, sin = cos_sin(couplings[2 * block + 1])
            gains[3 * block], gains[3 * block + 1], gains[3 * block + 2] = spared, spared * cos, spared * sin
        gains[3 * (runs // 2)], gains[3 * (runs // 2) + 1] = spread(1.0), spread(0.0)
    load_turns(turns, angles, row, 1.0)
    multiply_runs(fixed, slots, starts, turns, factors, turned)


@kernel
def list_factors(
    slots: Any, starts: Any, constants: Any, members: Any, angles: Any, table: Any, memory: Any
) -> None:
    """Fill `table`, of shape (rows, 1, factors)."""
    factors = aligned(memory)
    fixed = advance(factors, table.shape[2])
    turns = advance(fixed, constants.shape[1])
    turned = advance(turns, 2 * angles.shape[1])
    for row in range(0, len(angles), LANES):
        _load_factors(slots, starts, constants, members, angles, row, factors, fixed, turns, turned)
        store_rows(table, row, 0, factors)


@step
def _forward(edges: Any, signs: Any, factors: Any, values: Any) -> None:
    values[0] = spread(1.0)
    for node in range(1, edges[-1, TARGET] + 1):
        values[node] = spread(0.0)
    for edge in range(len(edges)):
        target, source, own = edges[edge, TARGET], edges[edge, SOURCE], edges[edge, FACTOR]
        values[target] = values[target] + spread(signs[edge]) * factors[own] * values[source]


@step
def _backward(edges: Any, signs: Any, factors: Any, values: Any, slopes: Any, pulls: Any) -> None:
    """Add ∂output/∂factor to `pulls`. `slopes` gets ∂output/∂node."""
    for node in range(edges[-1, TARGET]):
        slopes[node] = spread(0.0)
    slopes[edges[-1, TARGET]] = spread(-0.5)
    for edge in range(len(edges) - 1, -1, -1):
        target, source, own = edges[edge, TARGET], edges[edge, SOURCE], edges[edge, FACTOR]
        slope = spread(signs[edge]) * slopes[target]
        slopes[source] = slopes[source] + slope * factors[own]
        pulls[own] = pulls[own] + slope * values[source]


@kernel
def replay(
    graphs: Any, edges: Any, signs: Any, runs: Any, wanted: Any, slots: Any, starts: Any, constants: Any,
    members: Any, angles: Any, outputs: Any, terms: Any, memory: Any,
) -> None:  # fmt: skip
    """Each graph's output and, if `terms` has room, the sine and cosine terms of its `wanted` slots."""
    count, size = angles.shape[1], _factor_count((len(starts) - 1) // 2)
    factors = aligned(memory)
    pulls = advance(factors, size)
    fixed = advance(pulls, size)
    turns = advance(fixed, constants.shape[1])
    turned = advance(turns, 2 * count)
    row_terms = advance(turned, 12 * count + 2)  # slot −1, which pads `wanted`, stays 0
    values = advance(row_terms, 2 * count)
    numbers = floats(row_terms)
    for index in range(-2, 2 * count):
        row_terms[index] = spread(0.0)
    for index in range(size):
        pulls[index] = spread(0.0)
    for row in range(0, len(angles), LANES):
        _load_factors(slots, starts, constants, members, angles, row, factors, fixed, turns, turned)
        for column in range(len(graphs)):
            first, end = graphs[column, FIRST_EDGE], graphs[column, END_EDGE]
            last = edges[end - 1, TARGET]
            _forward(edges[first:end], signs[first:end], factors, values)
            values[last] = spread(0.5) - spread(0.5) * values[last]
            store_rows(outputs, row, column, advance(values, last))
            if not terms.shape[1]:
                continue
            _backward(edges[first:end], signs[first:end], factors, values, advance(values, last + 1), pulls)
            own_runs = runs[graphs[column, FIRST_RUN] : graphs[column, END_RUN]]
            for run in own_runs:
                pull = advance(pulls, 12 * run)
                unwind_runs(fixed, slots, starts[run : run + 2], turns, pull, turned, row_terms, pull, False)
                for index in range(12):
                    pull[index] = spread(0.0)
            for lane in range(min(LANES, len(angles) - row)):
                for index in range(wanted.shape[1]):
                    at = 2 * wanted[column, index] * LANES + lane
                    terms[row + lane, column, 2 * index] = numbers[at]
                    terms[row + lane, column, 2 * index + 1] = numbers[at + LANES]
            for run in own_runs:
                for slot in slots[starts[run] + 1 : starts[run + 1]]:
                    row_terms[2 * slot] = row_terms[2 * slot + 1] = spread(0.0)
