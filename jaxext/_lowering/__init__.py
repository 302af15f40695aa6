"""What lowering rules share: emitting custom calls, and reading the MLIR that is there."""
