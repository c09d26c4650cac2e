extends: rigetti_cepheus
arn: arn:aws:braket:us-west-1::device/qpu/rigetti/Ankaa-3
retired: true
qubits: 82
native_gates: [rx, rz, iswap]
prices: {date: 2025-12-22, usd_per_shot: 0.0009}
timing: {coupler_ns: 72}
