"""`python -m jaxext doctor | check | bench`"""

import argparse
import sys

from jaxext._tools import bench, check, doctor


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m jaxext")
    commands = parser.add_subparsers(required=True, metavar="command")
    for name, tool in [("doctor", doctor), ("check", check), ("bench", bench)]:
        command = commands.add_parser(name, help=tool.__doc__, description=tool.__doc__)
        tool.add_arguments(command)
        command.set_defaults(run=tool.run)
    arguments = parser.parse_args()
    return arguments.run(arguments)


if __name__ == "__main__":
    sys.exit(main())
