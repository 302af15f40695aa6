exports_files([
    "random_draws.py",
    "random_programs.py",
])
