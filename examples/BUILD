exports_files([
    "complex_take.py",
    "timing.py",
    "traps/gradient_loop.py",
])
