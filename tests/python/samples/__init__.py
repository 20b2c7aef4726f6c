"""Runs the samples that come in PyTorch's wheel on the device, and compares the results with the host's."""
