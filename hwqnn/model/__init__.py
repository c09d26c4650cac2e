"""Encodings, ansätze and the Model. Knows no device."""
