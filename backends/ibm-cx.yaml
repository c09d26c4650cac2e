# IBM's Falcon and earlier processors.
extends: ibm
retired: true
native_gates: [cx, rz, sx, x]
timing: {gate_ns: 35.556, coupler_ns: 400, readout_ns: 4000}
typical: {t1_us: 90, t2_us: 85, gate_error: 0.0004, coupler_error: 0.012, readout_error: 0.025}
prior:  # by benchmarks/prior.py
  chips: 1
  scale: 1.93
  scale_spread: 0.308
  readout: 0.615
  readout_spread: 0.201
  size_spread: 0.637
  ageing: 1.01
  relaxation: 0.346
  dephasing: 0.462
  pulse: 0.462
  entangler: 0.462
  misread_0: 0.753
  misread_1: 0.753
  over_rotation: 0.0109
  z: 0.0331
  zz: 0.0221
  detuning: 27.1
  static_zz: 5.8
