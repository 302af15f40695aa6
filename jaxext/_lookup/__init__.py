"""The family that reads and updates an array at indices. The others build on it."""
