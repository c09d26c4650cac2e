extends: sv1
arn: arn:aws:braket:::device/quantum-simulator/amazon/dm1
description: Amazon's density-matrix simulator, run without noise
qubits: 17
