"""A user's codelet as an operation of a model. docs/codelets.md is the manual."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from torch import Tensor

from ipusim import _core
from ipusim._core import Value
from ipusim._target import PathLike
from ipusim.errors import InputError
from ipusim.torch.log import warn
from ipusim.torch.recording import current
from ipusim.torch.tensors import tensor_type
from ipusim.torch.trace import marks
from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.nodes import Node, Vertex


def custom_op(
    inputs: Sequence[Tensor],
    name: str,
    domain: PathLike,
    domain_version: int = 1,
    example_outputs: Sequence[Tensor] = (),
    attributes: Mapping[str, float] | None = None,
    parts: int = 1,
    gradient: marks.VertexGradient | None = None,
) -> list[Tensor]:
    """Runs your own tile code as an operation of the model, and returns a list of its outputs.

    `domain` is the path of a codelet file, which is C++ source for the tiles, and `name` is a vertex (a kernel) in it.
    `example_outputs` gives the outputs' shapes and types. The tensors are divided into `parts` parts, and the vertex
    runs once for each. Its fields are a span of each input, a span of each output, and the numbers in `attributes`,
    which are matched by name. `domain_version` has no effect.

    For training, `gradient` is a function that takes lists of the inputs, the outputs and the outputs' gradients, and
    returns the inputs' gradients. On the host, `custom_op` raises `InputError`. docs/codelets.md is the manual.
    """
    if (tracer := current.get()) is None:
        raise InputError(f"custom_op '{name}' runs on the device only")
    if not inputs or not example_outputs:
        raise refusal(f"custom_op '{name}' needs inputs and example_outputs")
    for attribute, value in (attributes or {}).items():
        if not (isinstance(value, float) or (isinstance(value, int) and -(2**31) <= value < 2**31)):
            raise refusal(
                f"the attribute '{attribute}' of custom_op '{name}' must be a float or an int32, not {value!r}"
            )
    call = Vertex(os.fspath(domain), name, tuple((attributes or {}).items()), parts)
    return marks.vertex(tracer.recorder, call, inputs, example_outputs, gradient)


def code_for(nodes: Sequence[Node]) -> _core.TileCode:
    """The firmware with the vertices of these custom ops."""
    files = sorted({node.detail.file for node in nodes})
    try:
        return _core.TileCode(files)
    except InputError as error:
        blamed = next((node for node in nodes if node.detail.file in str(error)), nodes[0])
        raise InputError(f"{blamed.origin}: {error}") from None


def _warn_of_splits(node: Node, fields: Sequence[_core.VertexField]) -> None:
    """An input that has the shape of another's last axes is most likely meant for each of that one's rows."""
    for value, field in zip(node.operands, fields, strict=False):
        longer = (other.shape for other in node.operands if len(other.shape) > len(value.shape) > 0)
        repeats = any(shape[-len(value.shape) :] == value.shape != shape[: len(value.shape)] for shape in longer)
        if repeats and node.detail.parts > 1 and not field.is_whole:
            warn(
                f"{node.origin}: each part gets 1/{node.detail.parts} of '{field.name}'; "
                "to give each all of it, declare that field as ipusim::tile::Whole"
            )


def lower(code: _core.TileCode, node: Node, inputs: Sequence[Value]) -> list[Value]:
    call: Vertex = node.detail
    fields, given = code.fields_of(call.name), dict(call.attributes)
    _warn_of_splits(node, fields)
    names = [field.name for field in fields if not field.is_span]
    in_place = len(given) == len(names) and all(a == b or a not in names for a, b in zip(given, names, strict=True))
    if in_place and list(given) != names:
        warn(f"{node.origin}: the attributes {list(given)} are taken in order, as the vertex calls them {names}")
        given = dict(zip(names, given.values(), strict=True))
    types = [tensor_type(result.dtype, result.shape) for result in node.results if result]
    numbers = {name: value if isinstance(value, float) else int(value) for name, value in given.items()}
    results: list[Value] = _core.apply_vertex(code, call.name, inputs, types, [], call.parts, numbers)
    return results
