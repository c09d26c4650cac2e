extends: ibm
description: Heron r1
retired: true
qubits: 133
