"""scikit-learn estimators and the PyTorch layer."""
