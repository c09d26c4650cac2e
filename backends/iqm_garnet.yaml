# IQM's calibrations on Braket give no durations: these are approximate.
provider: iqm
service: braket
arn: arn:aws:braket:eu-north-1::device/qpu/iqm/Garnet
description: Superconducting, square lattice
qubits: 20
native_gates: [prx, cz]
limits: {min_shots: 1, max_shots: 20000, max_rows: 100, max_executions: 200000}
prices: {date: 2026-05-05, usd_per_submission: 0.3, usd_per_shot: 0.00145}
timing: {rep_delay_us: 400, gate_ns: 20, coupler_ns: 40, readout_ns: 1500}
typical: {t1_us: 35, t2_us: 8.5, gate_error: 0.0008, coupler_error: 0.006, readout_error: 0.02}
prior:  # by benchmarks/prior.py
  chips: 1
  scale: 0.992
  scale_spread: 0.308
  readout: 0.773
  readout_spread: 0.201
  size_spread: 0.637
  ageing: 1.01
  relaxation: 0.473
  dephasing: 0.631
  pulse: 0.631
  entangler: 0.631
  misread_0: 0.74
  misread_1: 0.74
  over_rotation: 0.011
  z: 0.0374
  zz: 0.0249
  detuning: 28.6
  static_zz: 6.13
  fast_drift: 0.1  # by benchmarks/drift.py
