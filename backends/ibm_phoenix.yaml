# Two billed jobs took 9.6 µs a shot in all. The reset is what that leaves after the delay and a Heron's readout.
extends: ibm
description: Nighthawk r2
qubits: 120
timing: {submission_seconds: 3, rep_delay_us: 1, reset_us: 6.4}
