"""Capturing one call of a model as a list of ATen operations on values that never change.

The model runs as it does on the host, under PyTorch's own autograd, but on stand-ins: tensors that have shapes, strides
and storages, and no data. Whatever shares memory on the host therefore shares a storage here. For each storage the
recorder knows which value it holds at present, so views and writes in place need no rules of their own.
"""
