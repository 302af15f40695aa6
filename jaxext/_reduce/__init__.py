"""The family that reduces axes and segments."""
