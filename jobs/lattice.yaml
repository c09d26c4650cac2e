# Ten digits on every good qubit of a simulated IBM Fez: a lattice along its own couplers, read through a head.
device: fake_fez
simulator: twin
data: {source: digits, train: 1200, test: 500}
model: {ansatz: lattice, qubits: all, layers: 2, encoding: linear}
training: {start: twin}
