# Only AWS's older pages give the gate-shot limit. Keeping to it adds under 2% in task fees.
provider: ionq
service: braket
arn: arn:aws:braket:us-east-1::device/qpu/ionq/Forte-1
description: Trapped ions, all to all
qubits: 36
native_gates: [gpi, gpi2, zz]
limits: {min_shots: 100, max_shots: 5000, max_rows: 100, max_executions: 100000, max_gates: 2000, max_gate_shots: 1000000}
prices: {date: 2026-05-03, usd_per_submission: 0.3, usd_per_shot: 0.08}
timing: {serial_gates: true, queued_seconds: 60, rep_delay_us: 150, gate_ns: 63000, coupler_ns: 650000, readout_ns: 250000}
typical: {t1_us: 188000000, t2_us: 950000, gate_error: 0.0001, coupler_error: 0.0075, readout_error: 0.0045}
