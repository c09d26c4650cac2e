# Du et al., Figure 3: digits 0 and 1 on three qubits, under depolarizing noise in each layer.
# `hwqnn reproduce du` sweeps this file. The paper leaves the scaling, the learning rate and the start open.
device: depolarizing:0.0025
simulator: twin
data: {source: digits, classes: [0, 1], features: 3, train: 280, test: 80, scaling: minmax_pi}
model: {encoding: kernel, layers: 5}
training:
  steps: 400
  batch: full
  shots: 20
  optimizer: sgd
  learning_rate: 0.6667  # 1/S, as in the paper's theorems
  evaluations: 20
execution: {copies: 1, probe: false}
