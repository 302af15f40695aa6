"""The commands of `python -m jaxext`."""
