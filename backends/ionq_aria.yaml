extends: ionq_forte
arn: arn:aws:braket:us-east-1::device/qpu/ionq/Aria-1
retired: true
qubits: 25
native_gates: [gpi, gpi2, ms]
limits: {max_rows: 1, max_executions: 5000}
prices: {date: 2025-06-01, usd_per_shot: 0.03}
timing: {gate_ns: 135000, coupler_ns: 600000, readout_ns: 300000}
typical: {t1_us: 10000000, t2_us: 1000000, gate_error: 0.0005, coupler_error: 0.015, readout_error: 0.005}
