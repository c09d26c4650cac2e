# IBM's Eagle processors.
extends: ibm
retired: true
native_gates: [ecr, rz, sx, x]
timing: {gate_ns: 60, coupler_ns: 660, readout_ns: 1300}
typical: {t1_us: 230, t2_us: 140, gate_error: 0.00025, coupler_error: 0.008, readout_error: 0.02}
