"""Composites."""
