"""A graph becomes native code: simplify, fuse, plan memory, emit, load."""
