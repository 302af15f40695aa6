"""JAX's own gathers and scatters, in terms of our primitives."""
