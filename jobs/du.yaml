# Du et al., Figure 3: digits 0 and 1 on three qubits, under depolarizing noise in each layer.
# `hwqnn reproduce du` sweeps this file. It sets all that shapes the result, so no default decides.
# The paper leaves the scaling, the learning rate, the penalty and the start open.
device: depolarizing:0.0025
simulator: twin
noise: calibrated
data: {source: digits, classes: [0, 1], features: 3, train: 280, test: 80, scaling: minmax_pi}
model:
  qubits: 3
  layers: 5
  encoding: kernel
  ansatz: hardware-efficient
  input_scaling: false
  head: none
training:
  steps: 400
  batch: full
  shots: 20
  optimizer: sgd
  learning_rate: 0.6667  # 1/S, as in the paper's theorems
  trains: all
  gradient: parameter-shift
  loss: square
  class_weight: none
  l2: 0
  start: random
  initial_range: [-3.141592653589793, 3.141592653589793]
  evaluations: 20
execution: {copies: 1, probe: false, mitigation: []}
