# Breast cancer on a simulation of IBM Torino. Every setting left out has a default.
device: fake_torino
data: {source: breast_cancer, features: 4, train: 114, test: 455}
model: {qubits: 4, layers: 3}
