"""Sweeps over a recorded graph: backward, forward, and replay for a batch."""
