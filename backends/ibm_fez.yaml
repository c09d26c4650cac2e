extends: ibm
description: Heron r2
qubits: 156
