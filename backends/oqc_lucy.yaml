# OQC's calibrations on Braket give no durations: these are approximate.
provider: oqc
service: braket
arn: arn:aws:braket:eu-west-2::device/qpu/oqc/Lucy
description: Superconducting, ring
retired: true
qubits: 8
native_gates: [ecr, rz, v, x]
limits: {min_shots: 1, max_shots: 10000, max_rows: 1, max_executions: 10000}
prices: {date: 2022-12-07, usd_per_submission: 0.3, usd_per_shot: 0.00035}
timing: {rep_delay_us: 250, gate_ns: 60, coupler_ns: 600, readout_ns: 2000}
typical: {t1_us: 35, t2_us: 35, gate_error: 0.001, coupler_error: 0.05, readout_error: 0.1}
