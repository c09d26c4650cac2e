# Any IBM device. Durations and typical figures are a Heron's; the price is Pay-As-You-Go's $96 a minute.
provider: ibm
service: ibm
native_gates: [cz, rz, sx, x]
limits:
  max_shots: 10000000
  max_rows: 100000
  max_executions: 10000000
  max_angles: 4500000  # at most 48 MB, which leaves the circuit room under IBM's last stated cap of 50 MB
  longest_submission_seconds: 180  # a job that is stopped yields nothing; splitting adds under 2%
  time_limit: true
  submissions_per_minute: 5
prices: {date: 2027-01-02, usd_per_second: 1.6}
timing:
  submission_seconds: 2.65  # of a job with a table of angles, as all of hwqnn's are; others take 1.7
  row_seconds: 0.0002  # with that, it gives the bills of 26 such jobs: benchmarks/ibm_bills.py
  rep_delay_us: 250
  reset_us: 9
  whole_seconds: true
  margin: 0.2
  gate_ns: 32
  coupler_ns: 68
  readout_ns: 2200
typical: {t1_us: 160, t2_us: 110, gate_error: 0.0003, coupler_error: 0.0035, readout_error: 0.015}
prior:  # by benchmarks/prior.py
  chips: 3
  scale: 1.42
  scale_spread: 0.282
  readout: 0.801
  readout_spread: 0.183
  size_spread: 0.582
  ageing: 1.01
  relaxation: 0.437
  dephasing: 0.582
  pulse: 0.582
  entangler: 0.582
  misread_0: 0.748
  misread_1: 0.748
  over_rotation: 0.0128
  z: 0.0267
  zz: 0.0178
  detuning: 18.5
  static_zz: 3.96
