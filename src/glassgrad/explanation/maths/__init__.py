"""Formulas: read off the engine's own rules, tidied, and written in several notations."""
