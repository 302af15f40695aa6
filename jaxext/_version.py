"""This package's version, and the versions of JAX that it works with."""

import contextlib
import re
from collections.abc import Iterator

import jax

VERSION = "0.3.0"
TESTED_JAX = ("0.10.2", "0.11.2", "0.12.2")


def release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


if release(jax.__version__) < release(TESTED_JAX[0]):
    raise ImportError(
        f"jaxext works with JAX {', '.join(TESTED_JAX)}, but JAX {jax.__version__} is installed. "
        f"Run: pip install --upgrade 'jax>={TESTED_JAX[0]}'"
    )


def incompatible(user: str, cause: object) -> str:
    return (
        f"{user} does not work with the installed JAX {jax.__version__}: {cause}. jaxext {VERSION} "
        f"is tested with JAX {', '.join(TESTED_JAX)}. Upgrade jaxext, or run: "
        f"pip install 'jax=={TESTED_JAX[-1]}'"
    )


@contextlib.contextmanager
def naming_versions(user: str) -> Iterator[None]:
    """Explains the failure of `user` to find something in JAX."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        package = (getattr(error, "name", None) or "").partition(".")[0]
        if isinstance(error, ImportError) and package not in ("jax", "jaxlib"):
            raise
        raise ImportError(incompatible(user, error)) from error
