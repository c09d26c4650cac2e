device: fake_manila
seed: 3
data: {source: table.csv, label: kind, validation: 4}
model: {qubits: 2, layers: 1}
execution: {copies: 2}
forecast: {members: 0}
simulator: twin
training: {steps: 4, batch: 2, shots: 100, evaluations: 1, optimizer: adam}
