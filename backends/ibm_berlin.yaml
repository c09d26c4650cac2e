extends: ibm
description: Nighthawk r1
qubits: 120
timing: {rep_delay_us: 4000}
