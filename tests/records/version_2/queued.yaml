device: ibm_manila
seed: 3
data: {source: table.csv, label: kind}
model: {qubits: 2, layers: 1}
execution: {copies: 1, probe: false}
forecast: {members: 0}
training: {steps: 2, batch: 2, shots: 100, evaluations: 1}
budget: {usd: 500}
