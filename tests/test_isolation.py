import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_guard_refuses_foreign_hosts():
    """Raising the audit event by hand tries the guard without opening a socket."""
    with pytest.raises(PermissionError, match="loopback only"):
        sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    assert not (Path.home() / ".aws").exists()


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "hwqnn", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {"numpy", "pydantic", "qiskit"}


def test_status_imports_nothing_that_only_fits(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parent / "records/version_2/runs/finished-153205e7", tmp_path / "a"
    )
    assert not imported_by("status", folder) & {"scipy.optimize", "scipy.stats", "sklearn", "matplotlib"}


def test_an_offline_prediction_imports_no_cloud_client():
    imported = imported_by("predict", "quickstart", "--set", "forecast.members=0")
    assert not imported & {"qiskit_ibm_runtime", "boto3", "braket", "matplotlib"}
