"""`enable()`: a table of rules for the gathers and scatters of unchanged code."""
