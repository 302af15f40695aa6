"""Arrays, indices and updates as users write them, for every family."""
