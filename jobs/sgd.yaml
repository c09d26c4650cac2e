# Plain gradient descent at η = 1/S̃ on one copy: the setting in which the tightened R₁ holds.
device: fake_torino
seed: 7
data: {source: digits, classes: [0, 1], features: 3, train: 280, test: 80}
model: {qubits: 3, layers: 2}
training: {steps: 150, batch: 8, shots: 100, optimizer: sgd, learning_rate: auto}
execution: {copies: 1}
