"""Hugging Face's `generate` on the device, as two entry points. docs/language-models.md is the manual.

It needs transformers, so it is imported only when a model generates.
"""
