device: fake_manila
seed: 3
data: {source: table.csv, label: kind}
model: {qubits: 2, layers: 1}
execution: {copies: 2}
forecast: {members: 0}
simulator: twin
training: {start: twin, starts: 2, steps: 3, shots: 200}
mismatch: {angle_error: 0.2}
