"""Finds why a gradient is NaN, zero or wrong."""
