"""Which of a job's cloud options take effect on a device, so that the others can be refused.

An offline device takes the options of the one that it stands in for, so a job can be tried on it unchanged.
"""

from typing import Any

from hwqnn.backends.protocol import CloudSpec
from hwqnn.devices.device import Device
from hwqnn.devices.profile import Profile
from hwqnn.errors import InputError

SUPPRESSING = ("twirl_gates", "twirl_readout", "twirls", "dynamical_decoupling")
_OF_VENDOR = {"IBM": ("instance", "mode", *SUPPRESSING), "Braket": ("region", "bucket", "prefix")}


def check_options(cloud: CloudSpec, profile: Profile, name: str) -> None:
    """Refuse an option that would change nothing on the device `name`, which has this profile."""
    if idle := _idle_options(cloud, profile):
        field = next(iter(idle))
        raise InputError(f"cloud.{field} would have no effect on {name}: {idle[field]}. Remove it.")


def without_idle_options(cloud: CloudSpec, profile: Profile) -> dict[str, Any]:
    """The changes, by dotted field, that carry a job to a device that it was not written for."""
    return {f"cloud.{field}": getattr(CloudSpec(), field) for field in _idle_options(cloud, profile)}


def suppressing(device: Device, cloud: CloudSpec) -> Device:
    """With the twirling and decoupling that its vendor applies under these options."""
    return device.with_suppression(cloud.suppression) if can_suppress(device.profile) else device


def can_suppress(profile: Profile) -> bool:
    return profile.service == "ibm"


def _idle_options(cloud: CloudSpec, profile: Profile) -> dict[str, str]:
    """Each with the reason. A default value is never one, since a stored job spells them all out."""
    # A device without a chip stands in for Braket's simulators.
    service = "braket" if profile.provider == "simulator" else profile.service
    reasons = {}
    if not (cloud.twirl_gates or cloud.twirl_readout):
        reasons["twirls"] = "it needs cloud.twirl_gates or cloud.twirl_readout"
    region = profile.arn.split(":")[3] if profile.arn else ""
    if region and region != cloud.region:
        reasons["region"] = f"the device is in {region}"
    for vendor, fields in _OF_VENDOR.items():
        if vendor.lower() != service:
            reasons |= dict.fromkeys(fields, f"only {vendor} devices and their offline stand-ins take it")
    if service is None:
        reasons |= dict.fromkeys(("account", "attempts"), "it stands in for no cloud device")
    return {field: reasons[field] for field in cloud.model_dump(exclude_defaults=True) if field in reasons}
