"""A device: its profile and one calibration."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hwqnn.devices.belief import Prior
from hwqnn.devices.calibration import Calibration, main_gate
from hwqnn.devices.noise import CALIBRATED, Noise
from hwqnn.devices.prior import USUAL_DAYS
from hwqnn.devices.profile import Profile, profile_for
from hwqnn.devices.summary import medians_line, price_line, usable_line
from hwqnn.devices.suppression import UNSUPPRESSED, Suppression
from hwqnn.display import Summarized, aligned, moment, printable
from hwqnn.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Depolarizing:
    """The papers' noise: global depolarizing at `rate`, after each layer or each rotation."""

    rate: float
    per: Literal["layer", "gate"] = "layer"


Kind = Literal["offline chip", "noise model", "qpu", "cloud simulator"]
_HOUR = timedelta(hours=1)


class Link:
    """The way to a cloud device's service. It connects at first use, and a copy connects for itself."""

    def __init__(self, open_service: Callable[[], object], service: object | None = None) -> None:
        self.open_service = open_service
        self.service = service

    def __reduce__(self) -> tuple[type["Link"], tuple[Callable[[], object]]]:
        return Link, (self.open_service,)


@dataclass(frozen=True, repr=False)
class Device(Summarized):
    """A device: what it charges and allows, one calibration of it, and how it is reached.

    Get one from `hwqnn.load_device`.

    Attributes:
        name: The name that it was loaded by.
        profile: Its gates, limits, prices and timing.
        calibration: Its qubits and couplers. Without a chip there are none, and any model fits.
        kind: Whether it has a chip, and whether it runs here or in a cloud.
        depolarizing: The noise of a device without a chip.
        noise: What it does beyond its calibration, and how sure that is. Nothing, unless it comes from
            `typical`, `learn_noise` or a learned file.
        suppression: The twirling and decoupling that it applies to every circuit, from a job's `cloud`.

    Example:
        >>> import hwqnn
        >>> device = hwqnn.load_device("fake_garnet")
        >>> len(device.calibration.qubits)
        20
        >>> figure = device.plot()
    """

    name: str
    profile: Profile
    calibration: Calibration
    kind: Kind = "offline chip"
    depolarizing: Depolarizing | None = None
    link: Link | None = field(default=None, compare=False)
    noise: Noise = CALIBRATED
    drawn_by_seed_alone: bool = False  # so that a stored run keeps the hidden device that it began on
    suppression: Suppression = UNSUPPRESSED

    @property
    def has_chip(self) -> bool:
        """Whether it has calibrated qubits, on which a model must be placed."""
        return self.kind in ("offline chip", "qpu")

    @property
    def is_cloud(self) -> bool:
        """Whether it is reached through a service that bills for it."""
        return self.kind in ("qpu", "cloud simulator")

    @property
    def is_qpu(self) -> bool:
        """Whether its results are real. A cloud simulator's are simulated, though they are billed."""
        return self.kind == "qpu"

    @property
    def prior(self) -> Prior:
        """What was believed of it before any counts: as its noise records, or else as is typical."""
        belief = self.noise.belief
        return Prior(self.calibration, belief.prior if belief else self.profile.prior.at_age(self._days_old))

    @property
    def _days_old(self) -> float:
        """Only a QPU is known to run now. Whole days keep one day's forecasts alike."""
        date = self.calibration.date
        return (datetime.now(UTC) - date).days if self.is_qpu and date else USUAL_DAYS

    def summary(self) -> str:
        """What it is, when it was calibrated, and its median errors, in a few lines."""
        calibration = self.calibration
        kind = self.kind if self.is_qpu else f"{self.kind}; results are simulated"
        lines = []
        if self.has_chip:
            date = moment(calibration.date)
            lines.append(("Calibration", f"{date}, representative" if calibration.representative else date))
            lines.append(("Usable", usable_line(calibration)))
            lines.append(("Medians", medians_line(calibration)))
            if self.noise != CALIBRATED:
                lines.append(("Noise", self._noise_line()))
        elif self.depolarizing and self.depolarizing.rate:
            lines.append(("Noise", f"depolarizing, {self.depolarizing.rate:g} a {self.depolarizing.per}"))
        else:
            lines.append(("Noise", "none"))
        if price := price_line(self.profile.prices):
            lines.append(("Price" if self.is_cloud else "Real price", price))
        return f"Device {printable(self.name)} ({kind})\n{aligned(lines, indent=2)}"

    def _noise_line(self) -> str:
        size, belief = f"{self.noise.scale:.2f} × calibrated", self.noise.belief
        if belief is None:
            return size
        if belief.outputs:
            source = "simulated" if belief.simulated else "measured"
            return f"{size}, learned from {belief.outputs:,} {source} outputs"
        borrowed = "" if belief.prior.chips else " of other vendors' chips"
        return f"{size}, as is typical{borrowed}"

    def typical(self, seed: int | None = None, *, days_old: float | None = None) -> "Device":
        """This device as real ones behave: often noisier than calibrated, and with errors that go unreported.

        The figures are fitted to public counts of the vendor's chips, and are in `profile.prior`.

        Args:
            seed: Left out, the result is the median real device, and carries the prior as its belief.
                Otherwise it is one plausible draw from that prior.
            days_old: The calibration's age when the circuits run; the older, the wider the prior. Left
                out, it is a cloud device's true age, and a week for any other.

        Returns:
            The device with other `noise`. One without a chip is returned as it is.

        Example:
            >>> import hwqnn
            >>> hwqnn.load_device("fake_fez").typical().noise.scale > 1
            True
        """
        if days_old is not None and not days_old >= 0:
            raise InputError(f"days_old is {days_old}; expected a number of at least 0.")
        figures = self.profile.prior.at_age(self._days_old if days_old is None else days_old)
        median = (
            replace(self, noise=Noise.typical(Prior(self.calibration, figures))) if self.has_chip else self
        )
        return median if seed is None else median.drawn(seed)

    def drawn(self, seed: int) -> "Device":
        """One definite device from this one's belief. Without a belief, it is that device already.

        At one seed, different chips get independent errors.
        """
        stream = f"device {seed}"
        if not self.drawn_by_seed_alone:  # by its figures, since a renamed file is the same device
            figures = [(qubit.id, qubit.t1_us, qubit.gate_error) for qubit in self.calibration.qubits]
            stream += f" of {sha256(np.array(figures, '<f4').tobytes()).hexdigest()}"
        return replace(self, noise=self.noise.draws(self.calibration, [stream])[0])

    def draws(self, count: int, seed: int, later: Sequence[float] = ()) -> list[Noise]:
        """The noise of `count` definite devices, independent of each other and of `drawn`.

        With `later`, rising numbers of days, they are the same devices once they have drifted through those.
        """
        streams = [f"member {index} of {seed}" for index in range(count)]
        return self.noise.draws(self.calibration, streams, later)

    def with_noise_of(self, learned: "Device") -> "Device":
        """This device with the noise that was learned under another of its calibrations.

        The fit counts for less, the later this calibration is than both the fit and its own calibration.
        On a QPU, it counts for less with each whole hour since then.
        """
        chips = {device.calibration.name.rpartition("_")[2].lower() for device in (self, learned)}
        if len(chips) > 1 and self.calibration.qubits != learned.calibration.qubits:
            raise InputError(
                f"{learned.name} was learned on {learned.calibration.name}, and says nothing of "
                f"{self.calibration.name}. Use `noise: typical`, or probe this device."
            )
        belief, now = learned.noise.belief, self.calibration.date
        if belief is None or not belief.outputs:
            raise InputError(f"{learned.name} holds no learned noise. `hwqnn probe` writes a file that does.")
        then = max(filter(None, [belief.date, learned.calibration.date]), default=None)
        elapsed = now - then if now and then else timedelta()
        if self.is_qpu and then:
            elapsed = max(elapsed, (datetime.now(UTC) - then) // _HOUR * _HOUR)
        if self.calibration == learned.calibration and elapsed <= timedelta():
            return replace(self, noise=learned.noise)
        if then and belief.date:  # or a later fit would fade it for the same time again
            belief = replace(belief, date=then + max(elapsed, timedelta()))
        noise = replace(learned.noise, belief=belief).aged(self.calibration, elapsed / timedelta(days=1))
        return replace(self, noise=noise)

    def plot(self) -> "Figure":
        """A map of the chip, with qubits coloured by readout error and couplers by gate error.

        Returns:
            A Matplotlib figure. A notebook shows it, and `savefig` writes it to a file.
        """
        if not self.has_chip:
            raise InputError(f"{self.name} has no chip to plot. Try a device with one, such as fake_torino.")
        from hwqnn.devices.chip_map import ChipMap  # loads Matplotlib

        return ChipMap(self.calibration).figure()

    def connect(self) -> object:
        """The `backends.protocol.Service` that runs work on a cloud device. It is opened only once."""
        if self.link is None:
            raise InputError(f"{self.name} is no cloud device, so there is nothing to connect to.")
        if self.link.service is None:
            self.link.service = self.link.open_service()
        return self.link.service

    def in_cloud(self) -> "Device":
        """The device that this offline one stands for."""
        return replace(self, kind="qpu" if self.has_chip else "cloud simulator")

    def with_suppression(self, suppression: Suppression) -> "Device":
        """This device as it runs and bills under other twirling and decoupling. Each twirl is a row to it."""
        if suppression == self.suppression:
            return self
        row_seconds = self.profile.timing.row_seconds / self.suppression.twirls * suppression.twirls
        return replace(self, suppression=suppression).with_profile(timing={"row_seconds": row_seconds})

    def with_profile(self, **sections: Any) -> "Device":
        """This device with some of its profile changed, as in `with_profile(timing={"rep_delay_us": 1})`."""
        fields = self.profile.model_dump()
        for key, value in sections.items():
            both_sections = isinstance(value, dict) and isinstance(fields.get(key), dict)
            fields[key] = fields[key] | value if both_sections else value
        return replace(self, profile=Profile.parse(fields))


def device_of(calibration: Calibration, name: str | None = None) -> Device:
    """An offline device with the profile that suits the calibration."""
    profile = profile_for(calibration.name, calibration.provider, main_gate(calibration.couplers))
    return Device(name or calibration.name, profile, calibration)
