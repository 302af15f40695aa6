"""Takes every figure in the docs: runs each benchmark, and keeps its tables and charts in a folder.

It needs `pip install -r benchmarks/requirements.txt`, and takes about 35 minutes on two cores.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def commands(folder: Path, is_tiny: bool) -> dict[str, list[str | Path]]:
    """Python's arguments, by the name of the file that gets what it prints."""

    def script(name: str, *arguments: str | Path) -> dict[str, list[str | Path]]:
        return {name: [HERE / f"{name}.py", *arguments]}

    report = folder / "bench.json"
    tables = "main netket reported family skewed products windows".split()
    bench: list[str | Path] = ["--table", *tables, "--json", report]
    bench += ["--shrink=4096", "--seconds=0"] if is_tiny else ["--seconds=0.2"]
    return {
        **script("whole_jobs", "--chart", folder / "jobs.png"),
        **script("operators"),
        **script("whole_programs"),
        **script("random_programs", f"--draws={10 if is_tiny else 1000}", "--seed=400000"),
        **script("rules"),
        **script("libraries"),
        **script("netket_models"),
        "bench": ["-P", "-m", "jaxext", "bench", *bench],
        **script("charts", report, folder),
        **script("sweep", f"--draws={20 if is_tiny else 800}", "--seed=500000"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=commands(Path(), False), metavar="NAME")
    parser.add_argument("--tiny", action="store_true", help="only see that each script runs")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"JAXEXT_TINY_BENCHMARKS": "1" * options.tiny}
    failed = []
    for name, arguments in commands(options.folder, options.tiny).items():
        if name in (options.only or [name]):
            print(path := options.folder / f"{name}.md", flush=True)
            with path.open("w") as file:
                done = subprocess.run([sys.executable, *arguments], stdout=file, env=environment)
            failed += [name] if done.returncode else []
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
