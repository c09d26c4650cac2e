# Zhu et al., Figures 3 and 4: single-sample SGD on a re-uploading model, without noise or shots.
# `hwqnn reproduce zhu` sweeps this file. The paper leaves the qubits, the scaling and the steps open.
device: ideal
simulator: twin
data: {source: breast_cancer, features: all, train: 114, test: 455}
model: {qubits: 4, layers: 8}
training:
  steps: 3000
  batch: 1
  shots: exact
  optimizer: sgd
  learning_rate: 0.01
  initial_range: [0, 6.283185307179586]
  evaluations: 10
  evaluation_rows: 2000
execution: {copies: 1}
