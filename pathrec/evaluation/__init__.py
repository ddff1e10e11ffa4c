"""Splits and metrics, on arrays and a scoring function."""
