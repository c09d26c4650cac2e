# Rigetti's calibrations on Braket give no durations: these are approximate.
provider: rigetti
service: braket
arn: arn:aws:braket:us-west-1::device/qpu/rigetti/Cepheus-1-108Q
description: Superconducting, square lattice
qubits: 107
native_gates: [rx, rz, cz]
limits: {min_shots: 10, max_shots: 50000, max_rows: 100, max_executions: 200000}
prices: {date: 2026-05-05, usd_per_submission: 0.3, usd_per_shot: 0.000425}
timing: {rep_delay_us: 200, gate_ns: 40, coupler_ns: 60, readout_ns: 1500}
typical: {t1_us: 25, t2_us: 10, gate_error: 0.002, coupler_error: 0.012, readout_error: 0.045}
prior:  # by benchmarks/prior.py
  chips: 1
  scale: 1.72
  scale_spread: 0.308
  readout: 0.992
  readout_spread: 0.201
  size_spread: 0.637
  ageing: 1.01
  relaxation: 0.37
  dephasing: 0.493
  pulse: 0.493
  entangler: 0.493
  misread_0: 0.79
  misread_1: 0.79
  over_rotation: 0.0151
  z: 0.0308
  zz: 0.0205
  detuning: 21.8
  static_zz: 4.66
