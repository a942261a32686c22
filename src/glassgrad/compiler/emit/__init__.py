"""Kernels as LLVM IR for the host CPU."""
