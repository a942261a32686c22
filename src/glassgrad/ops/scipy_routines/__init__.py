"""Routines that only SciPy has, and their derivatives. Import these on first use."""
