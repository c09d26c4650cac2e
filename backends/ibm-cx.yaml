# IBM's Falcon and earlier processors.
extends: ibm
retired: true
native_gates: [cx, rz, sx, x]
timing: {gate_ns: 35.556, coupler_ns: 400, readout_ns: 4000}
typical: {t1_us: 90, t2_us: 85, gate_error: 0.0004, coupler_error: 0.012, readout_error: 0.025}
