"""Loads a program and runs it in one native call."""
