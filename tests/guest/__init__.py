"""Runs live tests on other kernels, in QEMU guests."""
