exports_files([
    "complex_take.py",
    "nufft.py",
    "timing.py",
    "traps/gradient_loop.py",
])
