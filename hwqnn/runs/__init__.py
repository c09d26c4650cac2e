"""Predicting, running and resuming a job, within its budget."""
