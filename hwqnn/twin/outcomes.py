"""What a fit takes from the joint counts of circuits that were compiled elsewhere: each bit, and parities."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.model.readout import Subsets
from hwqnn.twin.engines.parities import ParityEngine
from hwqnn.twin.pieces import Piece, pieces
from hwqnn.twin.responses import Exact, Measured, Response

LEAST_CORRELATION = 0.15  # between two bits of a wider circuit, for their parity to be fitted
_CHANCE_CORRELATION = 4.0  # in standard errors: among many pairs, some reach three
_LEAST_SHRINKAGE = 0.05  # so that no combination of parities counts as free of shot noise
MOST_PASS_SECONDS = 6.0  # as estimated, for one pass over the circuits; a fit makes about a dozen
_SECONDS_AROUND_A_GATE = 5e-6
_SECONDS_AROUND_A_PIECE = 3e-4
# For each parity, in seconds for one unit of an engine's work.
_DENSITY_SECONDS = 8e-9
_PARITY_SECONDS = 1.5e-9


class Outcomes(NamedTuple):
    """The joint counts of a circuit without slots."""

    circuit: NativeCircuit
    bits: np.ndarray  # (outcomes, readouts), true for 1
    shots: Ints  # of each outcome


class _Pool(NamedTuple):
    """A piece, and its outcomes in each circuit that has it."""

    piece: Piece
    bits: list[np.ndarray]
    shots: list[Ints]


def joint_responses(
    device: Device, counts: Sequence[Outcomes], advance: Callable[[int, int], None]
) -> tuple[list[Response], Counter[str]]:
    """One for each piece of each circuit, and how many circuits were left out for each cause.

    The repeats of a piece are pooled, since whatever the twin gets wrong, it gets wrong in all of them.
    """
    alike: dict[NativeCircuit, list[Outcomes]] = {}
    for each in counts:
        alike.setdefault(each.circuit, []).append(each)
    circuits = list(alike)
    pools: dict[tuple[NativeCircuit, Subsets], _Pool] = {}
    left_out: Counter[str] = Counter()
    seconds = 0.0
    for done, index in enumerate(generator(0, "thinning").permutation(len(circuits))):
        advance(done, len(circuits))
        circuit, repeats = circuits[index], alike[circuits[index]]
        if seconds > MOST_PASS_SECONDS:
            left_out["the others, taken at random, are as many as can be fitted in a few minutes"] += len(
                repeats
            )
            continue
        bits = np.concatenate([each.bits for each in repeats])
        shots = np.concatenate([each.shots for each in repeats])
        try:
            own = pieces(circuit, device.calibration, device.noise, _correlated_pairs(bits, shots))
        except InputError as error:
            left_out[str(error)] += len(repeats)
            continue
        for piece in own:
            key = piece.engine.fused.circuit, piece.subsets
            if key not in pools:
                pools[key] = _Pool(piece, [], [])
                seconds += _seconds(piece)
            pools[key].bits.extend(each.bits[:, piece.bits] for each in repeats)
            pools[key].shots.extend(each.shots for each in repeats)
    return [_response(pool) for pool in pools.values()], left_out


def _response(pool: _Pool) -> Response:
    piece, bits, shots = pool.piece, np.concatenate(pool.bits), np.concatenate(pool.shots)
    members = np.array(piece.subsets) >> np.arange(len(piece.bits))[:, None] & 1
    odd = (bits @ members & 1).astype(bool)
    total = int(shots.sum())
    measured = Measured(piece.engine.fused.circuit, np.empty((1, 0)), (shots @ odd)[None], total)
    response = Exact(measured, piece.engine, piece.subsets)
    response.outputs = len(pool.bits) * len(piece.bits)
    if len(piece.subsets) > 1:
        # Few shots show correlations that are not there.
        shrinkage = max(_LEAST_SHRINKAGE, len(piece.subsets) / (len(piece.subsets) + total))
        response.correlation = (1 - shrinkage) * _correlation(odd, shots) + shrinkage * np.eye(odd.shape[1])
    return response


def _correlation(bits: np.ndarray, shots: Ints) -> Floats:
    """Between the columns. One that never changes is correlated with no other."""
    shares = shots / shots.sum()
    centred = bits - shares @ bits
    covariance = centred.T @ (shares[:, None] * centred)
    spreads = np.sqrt(covariance.diagonal()).clip(1e-6)
    correlation = covariance / np.outer(spreads, spreads)
    np.fill_diagonal(correlation, 1.0)
    return correlation


def _correlated_pairs(bits: np.ndarray, shots: Ints) -> list[tuple[int, int]]:
    """The most correlated first."""
    strengths = np.triu(np.abs(_correlation(bits, shots)), 1)
    least = max(LEAST_CORRELATION, _CHANCE_CORRELATION / np.sqrt(shots.sum()))
    pairs = [(a, b) for a, b in np.argwhere(strengths > least).tolist()]
    return sorted(pairs, key=lambda pair: -strengths[pair])[: 2 * bits.shape[1]]


def _seconds(piece: Piece) -> float:
    engine = piece.engine
    each = _PARITY_SECONDS if isinstance(engine, ParityEngine) else _DENSITY_SECONDS
    around = _SECONDS_AROUND_A_PIECE + _SECONDS_AROUND_A_GATE * len(engine.fused.circuit.gates)
    return around + each * engine.work * len(piece.subsets)
