"""The family that gathers, multiplies and scatters in one pass."""
