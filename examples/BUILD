exports_files(["traps/gradient_loop.py"])
