"""vmap. The mapped axis joins one group of axes, and every array with that group gets it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax.core import ShapedArray
from jax.interpreters import batching

from jaxext import _compat
from jaxext._core.definition import Axis, AxisGroup, Call, Definition, Group, Layout


def _choose_axis(definition: Definition, call: Call, mapped: Sequence[int | None]) -> Axis:
    arguments = [argument for argument, _ in definition.arguments(call)]
    sources = [(each, at) for each, at in zip(arguments, mapped, strict=True) if at is not None]
    groups = definition.mapped_groups([argument for argument, _ in sources])
    if all(argument.is_data for argument, _ in sources):
        # It stays where it is in the last array, which is the largest, if that costs no copy.
        argument, source = sources[-1]
        axes = definition.axes(call)(argument.layout)
        for group in groups:
            number = source - _start(group, argument.layout, axes)
            if 0 <= number <= sum(axis.group is group for axis in axes):
                return Axis(group, number)
    return Axis(Group.BATCH if definition.writes_little(call) else groups[-1], 0)


def _start(group: AxisGroup, layout: Layout, axes: Sequence[Axis]) -> int:
    return sum(axis.group in layout[: layout.index(group)] for axis in axes)


def _batch(
    definition: Definition,
    axis_data: _compat.tracing.AxisData,
    arrays: Sequence[jax.Array],
    mapped: Sequence[int | None],
    **params: Any,
) -> tuple[jax.Array, int | None]:
    if all(source is None for source in mapped):
        return definition.primitive.bind(*arrays, **params), None
    unmapped = [
        ShapedArray([size for axis, size in enumerate(x.shape) if axis != source], x.dtype)
        for x, source in zip(arrays, mapped, strict=True)
    ]
    one = definition.unpack(unmapped, params)
    joined, axes_of = _choose_axis(definition, one, mapped), definition.axes(one)

    def place_in(layout: Layout) -> int:
        return _start(joined.group, layout, axes_of(layout)) + joined.number

    def on_narrowed(narrow: Callable[[Call], Call], *arrays: jax.Array) -> jax.Array:
        data, places, own = narrow(definition.unpack(arrays, params))
        return definition.bind(data, places, **own)

    # A large table must not be broadcast or transposed for the sake of a few of its rows.
    for (argument, _), source in zip(definition.arguments(one), mapped, strict=True):
        is_copied = joined.group in argument.layout and source != place_in(argument.layout)
        if is_copied and argument.name in definition.sparsely_read(one):
            if narrow := definition.narrowed(argument.name):
                return jax.vmap(partial(on_narrowed, narrow), tuple(mapped))(*arrays), 0
            joined = Axis(Group.BATCH, 0) if source == 0 else joined

    placed = [
        _compat.tracing.place_mapped_axis(axis_data, x, source, place_in(argument.layout))
        if joined.group in argument.layout
        else x
        for (argument, _), x, source in zip(definition.arguments(one), arrays, mapped, strict=True)
    ]
    data, places, own = definition.unpack(placed, params)
    places = definition.with_one_more(joined.group, places)
    return definition.bind(data, places, **own), place_in(definition.result)


def register(definition: Definition) -> None:
    batching.fancy_primitive_batchers[definition.primitive] = partial(_batch, definition)
