"""Composites."""


def lookup(function: object) -> None:
    return None
