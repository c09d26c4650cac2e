"""A circuit inside a network that something else trains: its outputs, their gradients, and their price.

See docs/reference/runs.md.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.backends.protocol import Cost
from hwqnn.display import plural
from hwqnn.errors import InputError
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.keys import model_document
from hwqnn.placement.placement import Placement
from hwqnn.records.layer import Call, CallPurpose, StoredLayer
from hwqnn.records.provenance import LayerDesign, note_software
from hwqnn.runs import earlier
from hwqnn.runs.evidence import apparatus_of
from hwqnn.runs.layer_gradients import MEASURED, Differences, Pullback, Shifts, Slots
from hwqnn.runs.station import Station, measurements_in
from hwqnn.runs.turns import Turns
from hwqnn.storage import digest
from hwqnn.training.evaluators import Request, table_rows
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.methods.twin_rounds import MOST_MISS, sure_miss
from hwqnn.training.rounds import Round
from hwqnn.twin.choice import too_wide
from hwqnn.twin.rate import random_angles

log = logging.getLogger("hwqnn")

_CALL = "call-"  # starts the key of a measurement that has turns
_EXACT_WITHIN = 0.01  # an RMS error of truncation; a shallow lattice leaves 0.002, and 256 shots 0.03
_CHECKED_ROWS = 8  # enough to tell whether anything much is truncated


class Hybrid:
    """A station's model as a layer. Without `shots`, it is exact and measures nothing.

    The job's `training.gradient` says where gradients come from. A call that fails takes no turn, so its
    repeat carries it on.
    """

    def __init__(self, station: Station, shots: int | None) -> None:
        self.station, self.shots = station, shots
        self.turns = Turns()
        self.gradient = self._gradient()
        self._quoted = self._warned = False
        self._marks: set[int] | None = None  # of the calls that the journal has noted

    def price(self, rows: int) -> Cost:
        """The most that one pass forwards and backwards costs, whichever gradients it is asked for."""
        if self.shots is None:
            return Cost()
        pricing, forward = self.station.pricing, self._round(table_rows(rows, self._copies))
        steps = [pricing.of(forward)]
        if self.gradient in MEASURED:
            for slots in filter(None, {self._slots(*asked) for asked in product((True, False), repeat=2)}):
                steps.append(pricing.of(forward, self._round(self._differences(slots, rows).table_rows)))
        return Cost(*map(max, zip(*(vars(step).values() for step in steps), strict=True)))

    def outputs(self, angles: Floats, tracked: bool, worker: str) -> Floats:
        """At (rows, slots) angles.

        Calls that autograd has not `tracked` are counted apart, so that a look at the loss cannot take the
        counts of a training step. So are each `worker`'s.
        """
        if not len(angles):
            return np.empty((0, self.station.model.readouts))
        if self.shots is None:
            return self.station.read(angles, None).output.mean[0]

        def ask(meter: Meter, key: str, angles: Floats, shots: Ints) -> Request:
            return meter.unshifted(angles[None], meter.deal(len(angles)), shots, 0.0)

        purpose: CallPurpose = "step" if tracked else "evaluation"
        rows = table_rows(len(angles), self._copies)
        exchange = self._measure(purpose, worker, angles, (), rows, ask, self._earlier(angles, ()))
        if tracked and not self._warned:
            self._check_twin(exchange)
        return exchange.mitigated.output.mean[0]

    def pullback(
        self, angles: Floats, needed: tuple[bool, bool], known: Pullback | None, worker: str
    ) -> Pullback:
        """By the angles that the inputs and the weights turn, as far as each of those two is `needed`.

        `known` is what an earlier pass backwards over the same outputs found, which need not be bought again.
        """
        model, rows = self.station.model, len(angles)
        every = self._slots(*needed, idle=True)
        if every and (paid := self._earlier(angles, every)):
            released = Shifts.as_released(model, every, rows, self._copies)
            found = self._measure(
                "gradient", worker, angles, every, released.table_rows, released.request, paid
            )
            return released.pullback(found)
        if known:
            return known
        slots = self._slots(*needed) if self.shots else every
        if not (rows and slots):
            return partial(_zeros, angles.shape)
        if self.shots and self.gradient in MEASURED:
            asked = self._differences(slots, rows)
            return asked.pullback(
                self._measure("gradient", worker, angles, slots, asked.table_rows, asked.request)
            )
        meter = self._on_twin() if self.shots else self.station.exact
        exact = Shifts.exact(model, slots, rows, len(meter.copies))
        return exact.pullback(meter.read("", exact.request(meter, "", angles, None)))

    def go_back_to(self, mark: int) -> None:
        """To the turns that a checkpoint's mark stands for, which only the folder can tell."""
        with self._journalled() as journal:
            self.turns = Turns.at(mark, Call.noted(journal))

    def _journalled(self) -> Journal:
        return measurements_in(self.station.wallet.folder)

    @property
    def _copies(self) -> int:
        return len(self.station.placement.copies)

    def _gradient(self) -> str:
        given = self.station.job.training.gradient
        if self.shots is None:
            if given == "spsa":
                raise InputError("gradient is 'spsa', and without shots gradients are exact. Give shots too.")
            return "twin"
        if self.station.earlier_spelling:
            if given not in ("auto", "parameter-shift"):
                raise InputError(
                    f"{self.station.wallet.folder} was begun by an earlier hwqnn, whose layers always used "
                    "parameter shift. To resume it remove gradient, or else choose a new folder."
                )
            return "parameter-shift"
        if given == "auto":
            return "twin" if _is_exact(self._believed) else "parameter-shift"
        if given == "twin" and not self._believed.simulable:
            raise InputError(
                f"gradient is 'twin', but no twin can simulate the model: {too_wide(self._believed.best)}. "
                "Use parameter-shift or spsa."
            )
        return given

    def _slots(self, for_inputs: bool, for_weights: bool, *, idle: bool = False) -> Slots:
        """Those worth differentiating by or, with `idle`, also the weights' that move no output."""
        angle_map = self.station.model.angle_map
        slots = set(np.flatnonzero(angle_map.uses_input.any(axis=1)).tolist()) if for_inputs else set()
        if for_weights:
            slots.update(angle_map.trainable_slots.tolist() if idle else self.station.placement.moving_slots)
        return tuple(sorted(slots))

    def _differences(self, slots: Slots, rows: int) -> Differences:
        return MEASURED[self.gradient](self.station.model, slots, rows, self._copies)

    def _round(self, rows: int) -> Round:
        assert self.shots
        return Round.alone("training", "", self.station.model.settings * rows, self.shots)

    def _measure(
        self,
        purpose: CallPurpose,
        worker: str,
        angles: Floats,
        slots: Slots,
        rows: int,
        ask: Callable[[Meter, str, Floats, Ints], Request],
        paid: tuple[int, str] | None = None,
    ) -> Exchange:
        """A table of so many `rows`, unless an earlier release `paid` for it, at that turn and key."""
        assert self.shots
        station, turns, shots = self.station, self.turns, np.array([self.shots])
        # Outputs are the same whatever differentiates them, so another method finds them too.
        stream = [purpose, worker, self.gradient if slots else ""]
        series = digest([station.key(angles, list(slots), self.shots), stream])[:24]
        turn = turns.taken.get(series, 0)
        replayed, key = paid or (turns.replayed, f"{_CALL}{series}-{turn}")
        call = Call(
            mark=turns.mark_after(key),
            after=turns.mark,
            layer=self._name,
            key=key,
            series=series,
            turn=turn,
            replayed=replayed,
            purpose=purpose,
            rows=len(angles),
            quote=station.pricing.of(self._round(rows)),
        )
        with station.journal(call.quote) as journal:
            self._introduce(journal)
            if not self._quoted and journal.is_complete(key) is None:
                self._quote(call.rows)
            what = f"{'The gradient of' if slots else 'Measuring'} {plural(call.rows, 'row')}"
            exchange = station.exchange(
                journal, key, call.quote, what, lambda meter: ask(meter, key, angles, shots)
            )
            if self._marks is not None and call.mark not in self._marks:
                journal.note("call", call.document())
                self._marks.add(call.mark)
        turns.take(call)
        return exchange

    def _earlier(self, angles: Floats, slots: Slots) -> tuple[int, str] | None:
        """The next turn at which an earlier release began this measurement, and its key."""
        if not (self.shots and self.station.earlier_spelling):
            return None
        with self._journalled() as journal:
            kept = sum(not key.startswith(_CALL) for key in journal.complete_keys())
            turns = earlier.turns_after(self.turns.replayed, kept)
            return self.station.earlier_key(journal, angles, list(slots), self.shots, turns)

    def _introduce(self, journal: Journal) -> None:
        """Before the first shot, so that the twin which the counts are compared with has not seen them."""
        if journal.path is None or self._marks is not None:
            return
        note_software(journal)
        if self._name not in {layer.name for layer in StoredLayer.noted(journal)}:
            assert self.shots
            model = self.station.model
            design = LayerDesign(
                **dict(apparatus_of(self.station.placed.with_(placement=self._believed))),
                features=model.features,
                outputs=model.readouts,
                shots=self.shots,
                gradient=self.gradient,
            )
            journal.note(
                "layer", StoredLayer.of(self._name, self._twin_name, design, self._believed).document()
            )
        self._marks = {call.mark for call in Call.noted(journal)}

    def _quote(self, rows: int) -> None:
        """As a warning where it is really billed, since a script shows nothing less."""
        self._quoted = True
        device, price = self.station.device, self.price(rows)
        level = logging.WARNING if device.is_cloud else logging.INFO
        step = f"a training step of {plural(rows, 'row')} with gradient={self.gradient!r}"
        log.log(level, "On %s, %s is quoted at %s.", device.name, step, price)

    def _check_twin(self, exchange: Exchange) -> None:
        """A job would trim its copies, or fall back on parameter shift. Either would pass the quote here."""
        advice = []
        if self.gradient == "twin":
            advice.append("Its gradients may mislead: measure them, with gradient='parameter-shift'.")
        if self._copies > 1 and (advice or self._believed.light):
            advice.append("The copies may err in different ways, which no weights can cancel: try copies=1.")
        if not advice:
            return
        expected = self._on_twin().read("", replace(exchange.request, shots=None)).raw.output
        (miss,) = sure_miss(exchange.raw.output, expected.mean)
        if miss > MOST_MISS:
            self._warned = True
            name = self.station.device.name
            log.warning("The twin misses %s by at least %.2f (RMS). %s", name, miss, " ".join(advice))

    def _on_twin(self) -> Meter:
        job = self.station.job
        return Meter.on_twin(self._believed, job.seed, methods=job.execution.mitigation)

    @cached_property
    def _believed(self) -> Placement:
        """As the folder first had it. Another day's gradients would lead to new angles, and a new bill."""
        with self._journalled() as journal:
            for layer in StoredLayer.noted(journal):
                if layer.twin == self._twin_name:
                    return layer.believed()
        return self.station.placement

    @cached_property
    def _twin_name(self) -> str:
        station = self.station
        placed = station.key(np.empty(0), [], 0)
        return digest([placed, model_document(station.model), station.job.noise])[:24]

    @cached_property
    def _name(self) -> str:
        mitigation = self.station.job.execution.mitigation
        return digest([self._twin_name, self.shots, self.gradient, mitigation])[:24]


def _is_exact(placement: Placement) -> bool:
    """Whether the twin has every noise term of the chip, and truncates next to nothing."""
    if not placement.simulable or (twin := placement.twin()).rate_stands_in:
        return False
    angles = random_angles(twin.model, None, _CHECKED_ROWS, generator(0, "exactness"))
    return bool(twin.truncation_error(angles).max() <= _EXACT_WITHIN)


def _zeros(shape: tuple[int, ...], _: Floats) -> Floats:
    return np.zeros(shape)
