"""The operations. docs/graphs.md gives their meanings. One that ends in an underscore works in place."""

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
Axes = int | Sequence[int] | None


def _binary(operation: Callable[..., object]) -> Callable[[Operand, Operand], Tensor]:
    return lambda lhs, rhs: combine(operation, lhs, rhs)


def _unary(operation: Callable[..., object]) -> Callable[[Tensor], Tensor]:
    return lambda t: add_op(operation, t)


add = _binary(native.add)
sub = _binary(native.sub)
mul = _binary(native.mul)
div = _binary(native.div)
add_ = _binary(native.add_)
sub_ = _binary(native.sub_)
mul_ = _binary(native.mul_)
div_ = _binary(native.div_)
equal = _binary(native.equal)
less = _binary(native.less)
minimum = _binary(native.minimum)
maximum = _binary(native.maximum)
matmul = _binary(native.matmul)
logical_not = _unary(native.logical_not)
gelu = _unary(native.gelu)
relu = _unary(native.relu)
sigmoid = _unary(native.sigmoid)
tanh = _unary(native.tanh)
exp = _unary(native.exp)
log = _unary(native.log)
sqrt = _unary(native.sqrt)
detach = _unary(native.detach)
detach_ = _unary(native.detach_)
io_tile_copy = _unary(native.io_tile_copy)


def _listed(value: PerAxis) -> list[int | None]:
    return [] if value is None else list(value) if isinstance(value, Sequence) else [value]


def _axes(t: Tensor, axis: Axes) -> Sequence[int | None]:
    return list(range(len(t.shape))) if axis is None else _listed(axis)


def _formula(name: str, inputs: Sequence[Tensor], formula: Callable[..., _core.Value]) -> Tensor:
    return add_op(native.apply, name, inputs, lambda values: formula(*values))


def init(shape: Sequence[int], dtype: TypeLike, name: str | None = None) -> Tensor:
    return add_op(native.init, gcg().handle, shape, _data_type(dtype), name or "")


def cast(t: Tensor, data_type: TypeLike) -> Tensor:
    return add_op(native.cast, t, _data_type(data_type))


def softmax(t: Tensor, axis: int) -> Tensor:
    return add_op(native.softmax, t, axis)


def sum(t: Tensor, axis: Axes = None) -> Tensor:
    return add_op(native.sum, t, _axes(t, axis))


def mean(t: Tensor, axis: Axes = None) -> Tensor:
    return add_op(native.mean, t, _axes(t, axis))


def conv(t: Tensor, weight: Tensor, stride: Axes = 1, padding: Axes = 0, dilation: Axes = 1, groups: int = 1) -> Tensor:
    """[batch, channels, space...] with [features, channels / groups, kernel...]. The padding is on both sides."""

    def each(value: Axes) -> list[int]:
        return list(value) if isinstance(value, Sequence) else [value or 0] * (len(t.shape) - 2)

    geometry = _core.WindowGeometry(each(stride), each(dilation), each(padding), each(padding))
    return _formula("conv", [t, weight], lambda x, w: _core.convolution(x, w, geometry, groups))


def gradients(loss: Tensor, inputs: Sequence[Tensor], recompute: bool = False) -> list[Tensor]:
    return add_ops(native.gradients, loss, inputs, recompute)


def increment_mod_(t: Tensor, increment: float, modulus: float) -> Tensor:
    return add_op(native.increment_mod_, t, increment, modulus)


def copy_var_update_(t: Tensor, X: Tensor) -> Tensor:
    return add_op(native.copy_var_update_, t, X)


def accumulate_mean_(t: Tensor, X: Tensor, step: Tensor | float) -> Tensor:
    return add_op(native.accumulate_mean_, t, X, step)


def reshape(t: Tensor, shape: Sequence[int]) -> Tensor:
    return add_op(native.reshape, t, shape)


def transpose(t: Tensor, permutation: Sequence[int] | None = None) -> Tensor:
    return add_op(native.transpose, t, permutation)


def slice(t: Tensor, start: PerAxis = None, stop: PerAxis = None, step: PerAxis = None, axis: PerAxis = None) -> Tensor:
    return add_op(native.slice, t, *map(_listed, (start, stop, step, axis)))


def dynamic_update(
    t: Tensor, index: Tensor, t_update: Tensor, axes: Sequence[int], sizes: Sequence[int], no_overlap: bool = False
) -> Tensor:
    return add_op(native.dynamic_update, t, index, t_update, axes, sizes, no_overlap)


def reshape_(t: Tensor, shape: Sequence[int]) -> Tensor:
    return add_op(native.reshape_, t, shape)


def transpose_(t: Tensor, permutation: Sequence[int] | None = None) -> Tensor:
    return add_op(native.transpose_, t, permutation)


def slice_(
    t: Tensor, start: PerAxis = None, stop: PerAxis = None, step: PerAxis = None, axis: PerAxis = None
) -> Tensor:
    return add_op(native.slice_, t, *map(_listed, (start, stop, step, axis)))


def dynamic_update_(
    t: Tensor, index: Tensor, t_update: Tensor, axes: Sequence[int], sizes: Sequence[int], no_overlap: bool = False
) -> Tensor:
    return add_op(native.dynamic_update_, t, index, t_update, axes, sizes, no_overlap)


def dynamic_slice(
    t: Tensor, index: Tensor, axes: Sequence[int], sizes: Sequence[int], no_overlap: bool = False
) -> Tensor:
    return add_op(native.dynamic_slice, t, index, axes, sizes, no_overlap)


def split(t: Tensor, splits: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    return add_ops(native.split, t, splits, axis)


def concat(ts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return add_op(native.concat, ts, axis)


def gather(t: Tensor, indices: Tensor, axis: int = 0, available_memory_proportion: float | None = None) -> Tensor:
    return add_op(native.gather, t, indices, axis, available_memory_proportion)


def tied_gather(t: Tensor, indices: Tensor, axis: int = 0, available_memory_proportion: float | None = None) -> Tensor:
    return add_op(native.tied_gather, t, indices, axis, available_memory_proportion)


def host_load(h2d_stream: HostToDeviceStream) -> Tensor:
    return add_op(native.host_load, gcg().handle, h2d_stream.handle)


def host_store(d2h_stream: DeviceToHostStream, t: Tensor) -> None:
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
    _remote(native.remote_store, t, offset, remote_buffer_handle)


def remote_load(
    t: Tensor, offset: Tensor | int | None = None, remote_buffer_handle: RemoteBufferHandle | None = None
) -> Tensor:
    return _remote(native.remote_load, t, offset, remote_buffer_handle)[0]


def remote_load_(
    t: Tensor, offset: Tensor | int | None = None, remote_buffer_handle: RemoteBufferHandle | None = None
) -> Tensor:
    return _remote(native.remote_load_, t, offset, remote_buffer_handle)[0]


def ipu_copy(t: Tensor, destination: int, source: int | None = None) -> Tensor:
    return add_op(native.ipu_copy, t, destination, source)


def replicated_all_reduce(
    t: Tensor, op: CollectiveOperator = CollectiveOperator.Add, group: CommGroup | None = None
) -> Tensor:
    return add_op(native.replicated_all_reduce, t, op, group or CommGroup())


def replicated_reduce_scatter(
    t: Tensor, op: CollectiveOperator = CollectiveOperator.Add, group: CommGroup | None = None
) -> Tensor:
    return add_op(native.replicated_reduce_scatter, t, op, group or CommGroup())


def replicated_all_gather(t: Tensor, group: CommGroup | None = None) -> Tensor:
    return add_op(native.replicated_all_gather, t, group or CommGroup())


def replicated_broadcast(t: Tensor, root: int = 0, group: CommGroup | None = None) -> Tensor:
    return _formula("replicated_broadcast", [t], lambda x: _core.replicated_broadcast(x, root, group or CommGroup()))


def replicated_all_to_all(t: Tensor, group: CommGroup | None = None) -> Tensor:
    return _formula("replicated_all_to_all", [t], lambda x: _core.replicated_all_to_all(x, group or CommGroup()))


def replicated_permute(t: Tensor, copies: Sequence[tuple[int, int]]) -> Tensor:
    """Each copy is (from, to). A replica that is no destination gets zeros."""
    return _formula("replicated_permute", [t], lambda x: _core.replicated_permute(x, copies))


def call(graph: Graph, *inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(add_ops(native.call, gcg().handle, graph.handle, inputs))


def repeat(graph: Graph, n: Tensor | int, *inputs: Tensor) -> tuple[Tensor, ...]:
    """The graph's outputs become its first inputs. Gives their last values."""
    return tuple(add_ops(native.repeat, gcg().handle, graph.handle, n, inputs))


def while_loop(condition: Graph, body: Graph, *inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(add_ops(native.while_loop, gcg().handle, condition.handle, body.handle, inputs))


def conditional(
    cond: Tensor,
    then_branch: Graph,
    else_branch: Graph,
    then_inputs: Sequence[Tensor] = (),
    else_inputs: Sequence[Tensor] = (),
) -> tuple[Tensor, ...]:
    return tuple(add_ops(native.conditional, cond, then_branch.handle, else_branch.handle, then_inputs, else_inputs))
