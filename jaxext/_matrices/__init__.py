"""Sparse matrices that are sorted once for many products, and traces of dense ones."""
