"""The family that reads and updates windows, which are blocks of a grid's cells."""
