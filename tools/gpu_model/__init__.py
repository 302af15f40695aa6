"""Models the time that an H100 would take, from what the PTX runner counts."""
