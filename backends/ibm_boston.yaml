extends: ibm
description: Heron r3
qubits: 156
