exports_files(["build_config.py"])
