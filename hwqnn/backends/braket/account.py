"""The user's AWS session, and its errors in words that hold no credential.

See docs/reference/clouds.md.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from braket.aws import AwsSession

from hwqnn.backends.protocol import Busy, CloudSpec, Refused, Unavailable
from hwqnn.errors import HwqnnError, InputError

CONNECTIONS = 24
_SIMULATOR_REGIONS = ("us-east-1", "us-west-1", "us-west-2", "eu-west-2")
_SET_UP = (
    "Run `aws configure` or `aws sso login`, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; "
    "cloud.account names a profile."
)
# AWS's text for these can quote the request's key and session token, so it is never shown.
_BAD_CREDENTIALS = ("Token", "Signature", "AccessKey", "UnrecognizedClient", "Authorization")
_BUSY = ("Throttl", "SlowDown", "TooManyRequests", "ServiceQuotaExceeded")
_CREDENTIAL_FAULTS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
)
# The dispatcher does the retrying: a retry in here would hide that an earlier try may have been stored.
_CONFIG = Config(retries={"total_max_attempts": 1}, connect_timeout=15, max_pool_connections=CONNECTIONS)


class Account:
    """Clients for one region; without one, for a region that has Amazon's simulators."""

    def __init__(self, spec: CloudSpec, region: str | None = None) -> None:
        try:
            usual = boto3.Session(profile_name=spec.account)
            near = usual.region_name if usual.region_name in _SIMULATOR_REGIONS else _SIMULATOR_REGIONS[0]
            session = boto3.Session(profile_name=spec.account, region_name=region or spec.region or near)
            self._credentials = session.get_credentials()
            if self._credentials is None:
                raise InputError(f"No AWS credentials were found. {_SET_UP}")
            self.session = AwsSession(session, config=_CONFIG, default_bucket=spec.bucket)
        except exceptions.ProfileNotFound as error:
            field = "cloud.account" if spec.account else "AWS_PROFILE"
            raise InputError(
                f"{field} is {error.kwargs['profile']!r}, and AWS has no such profile. "
                "`aws configure list-profiles` lists them."
            ) from None
        except exceptions.InvalidRegionError:
            raise InputError(f"cloud.region is {spec.region!r}; expected a name like us-east-1.") from None
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise InputError(f"The AWS settings cannot be used ({type(error).__name__}). {_SET_UP}") from None
        self.braket = self.session.braket_client

    @cached_property
    def s3(self) -> Any:
        """The SDK reads a program set's results with the default credentials, whatever the session."""
        return self.session.boto_session.client("s3", config=_CONFIG)

    @contextmanager
    def asking(self, purpose: str) -> Iterator[None]:
        """Turn the SDK's errors into `Busy`, `Unavailable` or `Refused`. `purpose` ends "could not …"."""
        try:
            yield
        except exceptions.ClientError as error:
            raise self._answered(error, purpose) from None
        except _CREDENTIAL_FAULTS as error:
            raise Refused(f"The AWS credentials cannot be used ({type(error).__name__}). {_SET_UP}") from None
        except exceptions.ParamValidationError as error:
            raise Refused(f"Braket could not {purpose}: {self.scrubbed(str(error))}") from None
        except exceptions.BotoCoreError as error:  # its text can quote a request's headers
            raise Unavailable(f"Braket could not {purpose}: no reply ({type(error).__name__}).") from None

    def scrubbed(self, text: str) -> str:
        """AWS's own words, on one line and without the session's secrets."""
        with suppress(exceptions.BotoCoreError, exceptions.ClientError):
            for secret in filter(None, self._credentials.get_frozen_credentials()[:3]):
                text = text.replace(secret, "…")
            return " ".join(text.split())[:500].rstrip(".") + "."
        return "the reason is withheld, since it could not be cleared of credentials."

    def _answered(self, error: exceptions.ClientError, purpose: str) -> HwqnnError:
        code = error_code(error)
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if status < 500 and any(word in code for word in _BAD_CREDENTIALS):
            return Refused(
                f"AWS rejected the credentials ({code}): they are wrong or have expired. {_SET_UP}"
            )
        reason = error.response["Error"].get("Message") or "no reason was given"
        if failures := error.response.get("programSetValidationFailures"):
            reason += f" The first failure: {' '.join(failures[0].get('errors', ()))}"
        text = f"Braket could not {purpose} ({code or status}): {self.scrubbed(reason)}"
        if status == 429 or any(word in code for word in _BUSY):
            return Busy(text)
        if status >= 500 or status == 408 or "RequestTimeout" in code:
            return Unavailable(text)
        return Refused(text)


def error_code(error: exceptions.ClientError) -> str:
    """AWS's name for the error, such as `NoSuchKey`."""
    return error.response.get("Error", {}).get("Code") or ""
