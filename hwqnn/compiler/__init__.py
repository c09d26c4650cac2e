"""From a model and a calibration to a native circuit."""
