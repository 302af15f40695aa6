"""The calls that `check` makes. Their inputs are the same on every machine."""

from jaxext._tools.cases import coordinates, lookups, products, programs, windows
from jaxext._tools.cases.case import Case


def every_case() -> tuple[list[Case], list[Case]]:
    """Those that the digest covers, and the others, which can thus grow without changing it."""
    digested = [*lookups.digested(), *programs.functions(), *programs.overlapping()]
    digested += [*products.digested(), *windows.digested()]
    others = [*lookups.others(), *products.others(), *windows.others()]
    others += [*coordinates.others(), *programs.rerouted()]
    return list({case.name: case for case in digested}.values()), others
