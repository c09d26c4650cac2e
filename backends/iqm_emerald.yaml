extends: iqm_garnet
arn: arn:aws:braket:eu-north-1::device/qpu/iqm/Emerald
qubits: 54
prices: {date: 2025-11-06, usd_per_shot: 0.0016}
typical: {t1_us: 50, t2_us: 15, gate_error: 0.0006, coupler_error: 0.006, readout_error: 0.02}
