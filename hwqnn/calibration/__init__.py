"""The vendor-neutral calibration record, device profiles and file readers."""
