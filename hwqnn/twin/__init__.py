"""The noisy simulator with gradients, the effective rate, and the choice of qubits."""
