"""Diagnose a TensorFlow environment or a log."""

__version__ = "0.1.0"
