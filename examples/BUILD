exports_files([
    "complex_take.py",
    "lanczos.py",
    "timing.py",
    "traps/gradient_loop.py",
])
