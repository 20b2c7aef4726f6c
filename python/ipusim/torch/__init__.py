"""PyTorch models on the simulated IPU, with PopTorch's API. docs/pytorch.md is the manual."""

from ipusim import ApplicationError, Error, InputError, RecoverableError, UnrecoverableError, __version__
from ipusim.torch import optim, profiling
from ipusim.torch.accessor import AsynchronousDataAccessor
from ipusim.torch.annotations import (
    BeginBlock,
    Block,
    NameScope,
    cond,
    custom_op,
    dynamic_slice,
    dynamic_update,
    for_loop,
    identity_loss,
    ipu_print_tensor,
    isRunningOnIpu,
    nop,
    outfeed,
    recomputationCheckpoint,
    removeBlocks,
    serializedMatMul,
    set_available_memory,
    while_loop,
)
from ipusim.torch.enums import (
    AutoStage,
    CommGroupType,
    ConnectionType,
    DataLoaderMode,
    MatMulSerializationMode,
    MeanReductionStrategy,
    OutputMode,
    ReductionType,
    SharingStrategy,
)
from ipusim.torch.executor import PoplarExecutor, inferenceModel, load, trainingModel
from ipusim.torch.hooks import registerPostCompileHook, registerPreCompileHook
from ipusim.torch.loader import DataLoader
from ipusim.torch.log import setLogLevel
from ipusim.torch.options import Options, TensorLocationSettings, ipuHardwareIsAvailable, ipuHardwareVersion
from ipusim.torch.quantize import quantizeWeights
from ipusim.torch.strategies import PipelinedExecution, ShardedExecution, Stage
from ipusim.torch.structure import ICustomArgParser, registerCustomArgParser

__all__ = [
    "ApplicationError",
    "AsynchronousDataAccessor",
    "AutoStage",
    "BeginBlock",
    "Block",
    "CommGroupType",
    "ConnectionType",
    "DataLoader",
    "DataLoaderMode",
    "Error",
    "ICustomArgParser",
    "InputError",
    "MatMulSerializationMode",
    "MeanReductionStrategy",
    "NameScope",
    "Options",
    "OutputMode",
    "PipelinedExecution",
    "PoplarExecutor",
    "RecoverableError",
    "ReductionType",
    "ShardedExecution",
    "SharingStrategy",
    "Stage",
    "TensorLocationSettings",
    "UnrecoverableError",
    "__version__",
    "cond",
    "custom_op",
    "dynamic_slice",
    "dynamic_update",
    "for_loop",
    "identity_loss",
    "inferenceModel",
    "ipuHardwareIsAvailable",
    "ipuHardwareVersion",
    "ipu_print_tensor",
    "isRunningOnIpu",
    "load",
    "nop",
    "optim",
    "outfeed",
    "profiling",
    "quantizeWeights",
    "recomputationCheckpoint",
    "registerCustomArgParser",
    "registerPostCompileHook",
    "registerPreCompileHook",
    "removeBlocks",
    "serializedMatMul",
    "setLogLevel",
    "set_available_memory",
    "trainingModel",
    "while_loop",
]
