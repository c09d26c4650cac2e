extends: ionq_forte
arn: arn:aws:braket:us-east-1::device/qpu/ionq/Forte-Enterprise-1
