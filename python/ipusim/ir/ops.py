"""The operations that a graph is made of. Each function adds one to the current graph.

An operation whose name ends in an underscore works in place, and returns an alias: a tensor that shares its elements
with the operand. The others return new tensors. Operands need equal element types, and broadcast as in NumPy. In
arithmetic, a number or an array takes the type of the tensor beside it. Operands that do not fit raise `InputError`,
which names your line. docs/graphs.md is the manual.
"""

from collections.abc import Callable, Sequence

from ipusim import _core
from ipusim._core import CollectiveOperator, CommGroup
from ipusim._core import ir as native
from ipusim.ir.arrays import TypeLike
from ipusim.ir.arrays import data_type as _data_type
from ipusim.ir.graphs import (
    DeviceToHostStream,
    Graph,
    HostToDeviceStream,
    Operand,
    RemoteBufferHandle,
    Tensor,
    add_op,
    add_ops,
    combine,
    gcg,
)
from ipusim.ir.graphs import constant as constant
from ipusim.ir.graphs import variable as variable

PerAxis = int | Sequence[int | None] | None
"""A number, or a sequence with one for each of several axes. None stands for the default."""
Axes = int | Sequence[int] | None
"""One number, or a sequence of them. Each function that takes this type says what the numbers mean."""


def _binary(operation: Callable[..., object]) -> Callable[[Operand, Operand], Tensor]:
    return lambda lhs, rhs: combine(operation, lhs, rhs)


def _unary(operation: Callable[..., object]) -> Callable[[Tensor], Tensor]:
    return lambda t: add_op(operation, t)


add = _binary(native.add)
"""`add(lhs, rhs)` returns the element-wise sum."""
sub = _binary(native.sub)
"""`sub(lhs, rhs)` returns the element-wise difference."""
mul = _binary(native.mul)
"""`mul(lhs, rhs)` returns the element-wise product."""
div = _binary(native.div)
"""`div(lhs, rhs)` returns the element-wise quotient. The division of integers truncates."""
add_ = _binary(native.add_)
"""`add_(lhs, rhs)` adds `rhs` to `lhs` in place."""
sub_ = _binary(native.sub_)
"""`sub_(lhs, rhs)` subtracts `rhs` from `lhs` in place."""
mul_ = _binary(native.mul_)
"""`mul_(lhs, rhs)` multiplies `lhs` by `rhs` in place."""
div_ = _binary(native.div_)
"""`div_(lhs, rhs)` divides `lhs` by `rhs` in place."""
equal = _binary(native.equal)
"""`equal(lhs, rhs)` returns a tensor of bools that is true where the operands are equal."""
less = _binary(native.less)
"""`less(lhs, rhs)` returns a tensor of bools that is true where `lhs` is less than `rhs`."""
minimum = _binary(native.minimum)
"""`minimum(lhs, rhs)` returns the lesser of each pair of elements."""
maximum = _binary(native.maximum)
"""`maximum(lhs, rhs)` returns the greater of each pair of elements."""
matmul = _binary(native.matmul)
"""`matmul(lhs, rhs)` returns the matrix product, as `lhs @ rhs` does."""
logical_not = _unary(native.logical_not)
"""`logical_not(t)` returns the logical negation of each element."""
gelu = _unary(native.gelu)
"""`gelu(t)` applies the Gaussian error linear unit to each element."""
relu = _unary(native.relu)
"""`relu(t)` returns `t` with zeros in place of its negative elements."""
sigmoid = _unary(native.sigmoid)
"""`sigmoid(t)` returns `1 / (1 + exp(-t))` for each element."""
tanh = _unary(native.tanh)
"""`tanh(t)` returns the hyperbolic tangent of each element."""
exp = _unary(native.exp)
"""`exp(t)` returns e to the power of each element."""
log = _unary(native.log)
"""`log(t)` returns the natural logarithm of each element."""
sqrt = _unary(native.sqrt)
"""`sqrt(t)` returns the square root of each element."""
detach = _unary(native.detach)
"""`detach(t)` returns a copy of `t` through which no gradient passes."""
detach_ = _unary(native.detach_)
"""`detach_(t)` returns an alias of `t` through which no gradient passes."""
io_tile_copy = _unary(native.io_tile_copy)
"""`io_tile_copy(t)` copies `t` to the I/O tiles within `with io_tiles():`, and otherwise to the compute tiles."""


def _listed(value: PerAxis) -> list[int | None]:
    return [] if value is None else list(value) if isinstance(value, Sequence) else [value]


def _axes(t: Tensor, axis: Axes) -> Sequence[int | None]:
    return list(range(len(t.shape))) if axis is None else _listed(axis)


def _formula(name: str, inputs: Sequence[Tensor], formula: Callable[..., _core.Value]) -> Tensor:
    return add_op(native.apply, name, inputs, lambda values: formula(*values))


def init(shape: Sequence[int], dtype: TypeLike, name: str | None = None) -> Tensor:
    """Returns a tensor of zeros."""
    return add_op(native.init, gcg().handle, shape, _data_type(dtype), name or "")


def cast(t: Tensor, data_type: TypeLike) -> Tensor:
    """Returns `t` converted to another element type."""
    return add_op(native.cast, t, _data_type(data_type))


def softmax(t: Tensor, axis: int) -> Tensor:
    """Returns the softmax of `t` along one axis."""
    return add_op(native.softmax, t, axis)


def sum(t: Tensor, axis: Axes = None) -> Tensor:
    """Returns the sum over one axis, several, or by default all. The result does not have those axes."""
    return add_op(native.sum, t, _axes(t, axis))


def mean(t: Tensor, axis: Axes = None) -> Tensor:
    """Returns the mean over one axis, several, or by default all. The result does not have those axes."""
    return add_op(native.mean, t, _axes(t, axis))


def conv(t: Tensor, weight: Tensor, stride: Axes = 1, padding: Axes = 0, dilation: Axes = 1, groups: int = 1) -> Tensor:
    """Returns the convolution of `t` with `weight`.

    `t` has the shape `[batch, channels, space...]`, and `weight` has `[features, channels / groups, kernel...]`.
    `stride`, `padding` and `dilation` are each one number for all the spatial axes, or a number for each. The padding
    is added on both sides.
    """

    def each(value: Axes) -> list[int]:
        return list(value) if isinstance(value, Sequence) else [value or 0] * (len(t.shape) - 2)

    geometry = _core.WindowGeometry(each(stride), each(dilation), each(padding), each(padding))
    return _formula("conv", [t, weight], lambda x, w: _core.convolution(x, w, geometry, groups))


def gradients(loss: Tensor, inputs: Sequence[Tensor], recompute: bool = False) -> list[Tensor]:
    """Returns the gradient of `loss`, which is a single float, with respect to what each of `inputs` holds now.

    With `recompute`, the backward pass computes most of the forward pass's values again rather than keeping them, which
    takes less memory and more time.
    """
    return add_ops(native.gradients, loss, inputs, recompute)


def increment_mod_(t: Tensor, increment: float, modulus: float) -> Tensor:
    """Sets `t` to `(t + increment) % modulus` in place."""
    return add_op(native.increment_mod_, t, increment, modulus)


def copy_var_update_(t: Tensor, X: Tensor) -> Tensor:
    """Overwrites `t` with `X` in place."""
    return add_op(native.copy_var_update_, t, X)


def accumulate_mean_(t: Tensor, X: Tensor, step: Tensor | float) -> Tensor:
    """Adds `X` to a running mean in place: `t` becomes `(step * t + X) / (step + 1)`.

    `step` is the number of values that the mean has so far, and you must advance it yourself. The types of `t` and `X`
    may differ.
    """
    return add_op(native.accumulate_mean_, t, X, step)


def reshape(t: Tensor, shape: Sequence[int]) -> Tensor:
    """Returns a new tensor with the elements of `t` in another shape. One extent may be -1, and is then inferred."""
    return add_op(native.reshape, t, shape)


def transpose(t: Tensor, permutation: Sequence[int] | None = None) -> Tensor:
    """Returns a new tensor with the axes of `t` in the order of `permutation`, or by default in reverse order."""
    return add_op(native.transpose, t, permutation)


def slice(t: Tensor, start: PerAxis = None, stop: PerAxis = None, step: PerAxis = None, axis: PerAxis = None) -> Tensor:
    """Returns a copy of a part of `t`, chosen as Python's `start:stop:step` would choose it.

    Each argument is a number, or a sequence with one for each sliced axis. By default those are the first axes.
    """
    return add_op(native.slice, t, *map(_listed, (start, stop, step, axis)))


def dynamic_update(
    t: Tensor, index: Tensor, t_update: Tensor, axes: Sequence[int], sizes: Sequence[int], no_overlap: bool = False
) -> Tensor:
    """Returns a copy of `t` with `t_update` in place of the part that `dynamic_slice` would select."""
    return add_op(native.dynamic_update, t, index, t_update, axes, sizes, no_overlap)


def reshape_(t: Tensor, shape: Sequence[int]) -> Tensor:
    """Does what `reshape` does, but returns an alias, so that a change to either tensor reaches the other."""
    return add_op(native.reshape_, t, shape)


def transpose_(t: Tensor, permutation: Sequence[int] | None = None) -> Tensor:
    """Does what `transpose` does, but returns an alias, so that a change to either tensor reaches the other."""
    return add_op(native.transpose_, t, permutation)


def slice_(
    t: Tensor, start: PerAxis = None, stop: PerAxis = None, step: PerAxis = None, axis: PerAxis = None
) -> Tensor:
    """Does what `slice` does, but returns an alias, so that a change to either tensor reaches the other."""
    return add_op(native.slice_, t, *map(_listed, (start, stop, step, axis)))


def dynamic_update_(
    t: Tensor, index: Tensor, t_update: Tensor, axes: Sequence[int], sizes: Sequence[int], no_overlap: bool = False
) -> Tensor:
    """Writes `t_update` in place over the part of `t` that `dynamic_slice` would select."""
    return add_op(native.dynamic_update_, t, index, t_update, axes, sizes, no_overlap)


def dynamic_slice(
    t: Tensor, index: Tensor, axes: Sequence[int], sizes: Sequence[int], no_overlap: bool = False
) -> Tensor:
    """Returns a part of `t` whose position is known only at run time.

    Along axis `axes[i]`, it takes `sizes[i]` elements starting at `index[i]`. A part that reaches past the end stops
    the run with an error. `no_overlap` has no effect.
    """
    return add_op(native.dynamic_slice, t, index, axes, sizes, no_overlap)


def split(t: Tensor, splits: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Splits `t` along an axis. `splits` is a number of equal parts, or a sequence with the size of each part."""
    return add_ops(native.split, t, splits, axis)


def concat(ts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Returns the tensors joined along an existing axis."""
    return add_op(native.concat, ts, axis)


def gather(t: Tensor, indices: Tensor, axis: int = 0, available_memory_proportion: float | None = None) -> Tensor:
    """Returns the slices of `t` at `indices` along an axis, as NumPy's `take` does.

    `available_memory_proportion` limits the fraction of a tile's memory that the operation uses at a time.
    """
    return add_op(native.gather, t, indices, axis, available_memory_proportion)


def tied_gather(t: Tensor, indices: Tensor, axis: int = 0, available_memory_proportion: float | None = None) -> Tensor:
    """Does what `gather` does, for a table whose transpose is also an operand of a matrix product.

    The table is laid out so that the product needs no copy of it, which suits a language model's tied embedding.
    """
    return add_op(native.tied_gather, t, indices, axis, available_memory_proportion)


def host_load(h2d_stream: HostToDeviceStream) -> Tensor:
    """Returns the next item of a stream from the host."""
    return add_op(native.host_load, gcg().handle, h2d_stream.handle)


def host_store(d2h_stream: DeviceToHostStream, t: Tensor) -> None:
    """Sends `t` to the host as the next item of a stream."""
    if d2h_stream.is_empty:
        t = d2h_stream.stand_in_for(t)
    add_ops(native.host_store, d2h_stream.handle, t)


def _remote(
    operation: Callable[..., object], t: Tensor, offset: Tensor | int | None, buffer: RemoteBufferHandle | None
) -> list[Tensor]:
    return add_ops(operation, t, constant(offset) if isinstance(offset, int) else offset, buffer and buffer.handle)


def remote_store(
    t: Tensor, offset: Tensor | int | None = None, remote_buffer_handle: RemoteBufferHandle | None = None
) -> None:
    """Writes `t` to the row `offset` of a remote buffer, or by default to row 0.

    Without a handle, it uses a default buffer for the shape and type of `t`, which only one tensor may be stored in.
    """
    _remote(native.remote_store, t, offset, remote_buffer_handle)


def remote_load(
    t: Tensor, offset: Tensor | int | None = None, remote_buffer_handle: RemoteBufferHandle | None = None
) -> Tensor:
    """Returns the row `offset` of a remote buffer, or by default row 0, as a new tensor.

    `t` only supplies the shape and type. Without a handle, it reads the default buffer for that shape and type.
    """
    return _remote(native.remote_load, t, offset, remote_buffer_handle)[0]


def remote_load_(
    t: Tensor, offset: Tensor | int | None = None, remote_buffer_handle: RemoteBufferHandle | None = None
) -> Tensor:
    """Does what `remote_load` does, but overwrites `t` with the row."""
    return _remote(native.remote_load_, t, offset, remote_buffer_handle)[0]


def ipu_copy(t: Tensor, destination: int, source: int | None = None) -> Tensor:
    """Returns a copy of `t` on the chip `destination` of the same replica.

    `source` is the chip that `t` is on. It is needed only if `t` belongs to no chip, as is the case for a constant.
    """
    return add_op(native.ipu_copy, t, destination, source)


def replicated_all_reduce(
    t: Tensor, op: CollectiveOperator = CollectiveOperator.Add, group: CommGroup | None = None
) -> Tensor:
    """Combines `t` element by element across a group of replicas, and returns the same result on each of them.

    `op` says how the elements are combined. Here and in the other collective operations, the default group is all the
    replicas, and every member of a group must reach the same operations in the same order.
    """
    return add_op(native.replicated_all_reduce, t, op, group or CommGroup())


def replicated_reduce_scatter(
    t: Tensor, op: CollectiveOperator = CollectiveOperator.Add, group: CommGroup | None = None
) -> Tensor:
    """Combines `t` element by element across a group of replicas, and returns a different part on each of them.

    The n combined elements are flattened and padded with zeros. Of k members, member j gets the j-th run of `ceil(n /
    k)` elements.
    """
    return add_op(native.replicated_reduce_scatter, t, op, group or CommGroup())


def replicated_all_gather(t: Tensor, group: CommGroup | None = None) -> Tensor:
    """Returns the elements of `t` from every replica of the group, flattened and joined in the replicas' order."""
    return add_op(native.replicated_all_gather, t, group or CommGroup())


def replicated_broadcast(t: Tensor, root: int = 0, group: CommGroup | None = None) -> Tensor:
    """Returns, on every replica of the group, the `t` of the member at position `root` in that group."""
    return _formula("replicated_broadcast", [t], lambda x: _core.replicated_broadcast(x, root, group or CommGroup()))


def replicated_all_to_all(t: Tensor, group: CommGroup | None = None) -> Tensor:
    """Cuts axis 0 of `t` into a part for each replica of the group, and sends each part to its replica.

    Part j of member i's result is part i of member j's `t`.
    """
    return _formula("replicated_all_to_all", [t], lambda x: _core.replicated_all_to_all(x, group or CommGroup()))


def replicated_permute(t: Tensor, copies: Sequence[tuple[int, int]]) -> Tensor:
    """Sends `t` between pairs of replicas, and returns what this replica receives.

    Each member of `copies` is a pair `(source, destination)`. No replica may be a source twice, or a destination twice.
    A replica that is not a destination gets zeros.
    """
    return _formula("replicated_permute", [t], lambda x: _core.replicated_permute(x, copies))


def call(graph: Graph, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Runs a subgraph once on `inputs`, and returns its outputs."""
    return tuple(add_ops(native.call, gcg().handle, graph.handle, inputs))


def repeat(graph: Graph, n: Tensor | int, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Runs a subgraph `n` times as a loop on the device, and returns the outputs of the last iteration.

    The outputs of each iteration become the first inputs of the next, so after no iteration the result is those inputs
    as they were given. `n` may be a tensor.
    """
    return tuple(add_ops(native.repeat, gcg().handle, graph.handle, n, inputs))


def while_loop(condition: Graph, body: Graph, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Runs the subgraph `body` for as long as the subgraph `condition` returns true, and returns its last outputs.

    Both take the same inputs. `condition` returns one bool, and is tested before each iteration. The outputs of `body`
    become the first inputs of the next iteration.
    """
    return tuple(add_ops(native.while_loop, gcg().handle, condition.handle, body.handle, inputs))


def conditional(
    cond: Tensor,
    then_branch: Graph,
    else_branch: Graph,
    then_inputs: Sequence[Tensor] = (),
    else_inputs: Sequence[Tensor] = (),
) -> tuple[Tensor, ...]:
    """Runs `then_branch` if `cond` is true at run time and otherwise `else_branch`, and returns that one's outputs.

    Each subgraph gets its own inputs.
    """
    return tuple(add_ops(native.conditional, cond, then_branch.handle, else_branch.handle, then_inputs, else_inputs))
