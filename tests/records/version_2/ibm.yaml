device: ibm_manila
seed: 3
data:
  source: dated.csv
  label: kind
  ignore: [day]
model: {qubits: 2, layers: 1}
execution: {copies: 2}
forecast: {members: 0}
training: {start: twin, starts: 2}
budget: {usd: 500}
