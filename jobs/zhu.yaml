# Zhu et al., Figures 3 and 4: single-sample SGD on a re-uploading model, without noise or shots.
# `hwqnn reproduce zhu` sweeps this file. It sets all that shapes the result, so no default decides.
# The paper leaves the qubits, the scaling, the loss and the steps open.
device: ideal
simulator: twin
noise: calibrated
data:
  source: breast_cancer
  features: all
  train: 114
  test: 455
  scaling: centred
  spread: 0.05  # 16 uploads of 30 features add up, and wider angles leave a deep model guessing
model:
  qubits: 4
  layers: 8
  encoding: reuploading
  ansatz: hardware-efficient
  input_scaling: false
  head: none
training:
  steps: 5000
  batch: 1
  shots: exact
  optimizer: sgd
  learning_rate: 0.01
  trains: all
  gradient: parameter-shift
  loss: square
  class_weight: none
  l2: 0
  start: random
  initial_range: [0, 6.283185307179586]
  evaluations: 10
  evaluation_rows: 2000
execution: {copies: 1, mitigation: []}
