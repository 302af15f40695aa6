"""This package's version, and the versions of JAX that it works with."""

import re

import jax

VERSION = "0.1.0"
TESTED_JAX = ("0.10.2", "0.11.2", "0.12.1")


def release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


if release(jax.__version__) < release(TESTED_JAX[0]):
    raise ImportError(
        f"jaxext works with JAX {', '.join(TESTED_JAX)}, but JAX {jax.__version__} is installed. "
        f"Run: pip install --upgrade 'jax>={TESTED_JAX[0]}'"
    )
