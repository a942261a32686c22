"""Finds why a gradient is NaN, zero or wrong."""

from glassgrad.debug.checking import check_grad
from glassgrad.debug.diagnosis import diagnose

__all__ = ["check_grad", "diagnose"]
