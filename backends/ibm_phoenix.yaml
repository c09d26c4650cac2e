extends: ibm
timing: {rep_delay_us: 1}
