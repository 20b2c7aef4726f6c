"""Builds programs for the simulated IPU one operation at a time, and runs them.

Make an `Ir`, and add the operations of `ipusim.ir.ops` within `with ir.main_graph:`. Then compile and run it with a
`Session`. Data enters and leaves through streams. docs/python.md is the manual.

Element types are the members of `dtype`, which are also offered by name, such as `float32`. NumPy's types are accepted
in their place.

The `replicated_*` operations work across replicas. `CommGroup(type, replicaGroupSize, stride)` says which replicas work
together, where `type` is a `CommGroupType`, and a `CollectiveOperator` says how their values are combined.
docs/replication.md describes both.
"""

from ipusim._core import CollectiveOperator, CommGroup, CommGroupType
from ipusim._core import DataType as dtype
from ipusim.ir import ops
from ipusim.ir.graphs import (
    DeviceToHostStream,
    Graph,
    HostToDeviceStream,
    Ir,
    Op,
    RemoteBufferHandle,
    Tensor,
    TensorByRef,
    TensorSpec,
    constant,
    d2h_stream,
    gcg,
    gmg,
    h2d_stream,
    in_sequence,
    io_tiles,
    ipu,
    merge_exchange,
    subgraph_input,
    subgraph_output,
    variable,
)
from ipusim.ir.session import Session

float32, float16, float64, int32, int64 = dtype.float32, dtype.float16, dtype.float64, dtype.int32, dtype.int64
int8, uint8, bool = dtype.int8, dtype.uint8, dtype.bool
bfloat16, float8_e4m3fn, float8_e5m2, int4 = dtype.bfloat16, dtype.float8_e4m3fn, dtype.float8_e5m2, dtype.int4

__all__ = [
    "CollectiveOperator",
    "CommGroup",
    "CommGroupType",
    "DeviceToHostStream",
    "Graph",
    "HostToDeviceStream",
    "Ir",
    "Op",
    "RemoteBufferHandle",
    "Session",
    "Tensor",
    "TensorByRef",
    "TensorSpec",
    "bfloat16",
    "bool",
    "constant",
    "d2h_stream",
    "dtype",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "gcg",
    "gmg",
    "h2d_stream",
    "in_sequence",
    "int4",
    "int8",
    "int32",
    "int64",
    "io_tiles",
    "ipu",
    "merge_exchange",
    "ops",
    "subgraph_input",
    "subgraph_output",
    "uint8",
    "variable",
]
