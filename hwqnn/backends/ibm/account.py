"""An IBM Quantum account: its credentials, the instance that is billed, and its devices.

See docs/reference/clouds.md.
"""

import math
import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.exceptions import IBMInputValueError

from hwqnn.backends.ibm.errors import call, redact, redact_client_output
from hwqnn.backends.protocol import CloudSpec, DeviceStatus, FreeTime, LiveDevice, Refused, Unavailable
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.readers.ibm.properties import read_properties
from hwqnn.errors import InputError, suggestion

T = TypeVar("T")

FREE_PLANS = ("free", "trial")
SET_UP = (
    "Create an API key at https://quantum.cloud.ibm.com, then set QISKIT_IBM_TOKEN to it, or save it "
    "with QiskitRuntimeService.save_account(token=..., set_as_default=True)."
)


class Account:
    """The user's `QiskitRuntimeService`, held to one instance once `bill_to` has chosen it."""

    def __init__(self, spec: CloudSpec) -> None:
        self.name = spec.account
        self.instance = spec.instance
        self._api_key = os.environ.get("QISKIT_IBM_TOKEN", "")
        self._open()

    def call(self, request: Callable[[], T], doing: str) -> T:
        return call(request, doing, self._api_key)

    def redact(self, text: str) -> str:
        return redact(text, self._api_key)

    def renew(self) -> None:
        """Sign in afresh, with whatever key the account has now."""
        self._open()

    def bill_to(self, device: str) -> None:
        """Settle on an instance. Left alone, the client would fall back to a paid one."""
        if self.instance:
            return
        instances = self.call(self.service.instances, "listing instances")
        for instance in instances:
            if instance["pricing_type"] in FREE_PLANS and self._backends(device, instance["crn"]):
                self.instance = instance["crn"]
                self._open()
                return
        self.backend(device)  # a misspelt name is the likelier mistake
        choices = ", ".join(f"{instance['name']!r} ({instance['plan']})" for instance in instances)
        raise InputError(
            f"cloud.instance is not set, and no free instance offers {device}. "
            f"To pay for it, set cloud.instance to one of: {choices}."
        )

    @property
    def is_free(self) -> bool:
        instances = self.call(self.service.instances, "listing instances")
        return any(i["crn"] == self.instance and i["pricing_type"] in FREE_PLANS for i in instances)

    def backend(self, device: str) -> Any:
        if found := self._backends(device):
            self._stop_repeats()
            return found[0]
        names = [backend.name for backend in self._backends()]
        if not names or device in names:  # the client reports a failed request as an empty list
            raise Unavailable("IBM listed no such device for this account, or did not answer.")
        hint = suggestion(device, names) or f" It offers: {', '.join(names)}."
        raise InputError(f"device is {device!r}, which this IBM account or instance does not offer.{hint}")

    def status(self, backend: Any) -> DeviceStatus:
        status = self.call(backend.status, f"reading the status of {backend.name}")
        note = "" if status.status_msg == "active" else status.status_msg
        return DeviceStatus(status.operational, status.pending_jobs, note)

    def free_time(self) -> FreeTime | None:
        usage = self.call(self.service.usage, "reading the instance's allowance")
        renews = usage.get("time_available_at") or ""
        # Without a limit, the client counts what remains from the allocation, which may be exceeded.
        seconds = usage["usage_remaining_seconds"] if usage.get("usage_limit_seconds") else None
        units = usage["usage_remaining_ru"] if usage.get("usage_limit_ru") else None
        if usage.get("usage_limit_reached") or units == 0:
            return FreeTime(0.0, renews)
        if seconds is not None:
            return FreeTime(float(seconds), renews)
        return None if units is None else FreeTime(math.inf, renews, float(units))

    def calibration(self, backend: Any, at: datetime | None = None) -> Calibration:
        properties = self.call(
            # The client would replace any other offset with this machine's.
            lambda: backend.properties(refresh=True, datetime=at.astimezone(UTC) if at else None),
            f"reading the calibration of {backend.name}",
        )
        if properties is None and at:
            raise InputError(f"IBM has no calibration of {backend.name} from before {at}. Give a later date.")
        if properties is None:
            raise Unavailable(f"IBM has no calibration of {backend.name} at the moment.")
        return read_properties(properties.to_dict(), backend.name)

    def devices(self) -> list[LiveDevice]:
        return [
            LiveDevice(backend.name, "ibm", backend.configuration().n_qubits, self.status(backend))
            for backend in self._backends()
        ]

    def _stop_repeats(self) -> None:
        """After a 5xx or a TLS error the client would post a job again, and IBM may keep and bill both.

        It has no option for this. The dispatch retries instead, once it has searched for the first.
        """
        for client in self.service._get_api_clients().values():
            for adapter in client._session.adapters.values():
                adapter.max_retries.status_forcelist = ()
                adapter.max_retries.other = 0

    def _backends(self, name: str | None = None, instance: str | None = None) -> list[Any]:
        return self.call(lambda: self.service.backends(name, instance=instance), "listing devices")

    def _open(self) -> None:
        def sign_in() -> Any:
            try:
                # "auto" keeps any instance that is saved or in the environment, and only quiets a warning.
                return QiskitRuntimeService(name=self.name, instance=self.instance or "auto")
            except AccountNotFoundError:
                named = f" named {self.name!r} (cloud.account)" if self.name else ""
                raise InputError(f"No IBM Quantum account{named} is set up. {SET_UP}") from None
            except IBMInputValueError:  # the value is not repeated, as it may be a misplaced API key
                raise InputError(
                    "cloud.instance, or the instance saved with the account, is none that this API key can "
                    "use. Copy its name or CRN from https://quantum.cloud.ibm.com/instances."
                ) from None

        try:
            self.service = self.call(sign_in, "signing in")
        except Refused as error:
            raise Refused(f"{error} Check the API key. {SET_UP}") from None
        account = self.service.active_account()
        self._api_key, self.instance = account["token"], account.get("instance")
        redact_client_output(self._api_key)


def list_ibm(spec: CloudSpec) -> list[LiveDevice]:
    return Account(spec).devices()


def ibm_calibration(name: str, spec: CloudSpec, at: datetime) -> Calibration:
    account = Account(spec)
    return account.calibration(account.backend(name.lower()), at)
