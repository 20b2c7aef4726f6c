"""PyTorch models on the simulated IPU, with PopTorch's API. docs/pytorch.md is the manual."""

from ipusim import ApplicationError, Error, InputError, RecoverableError, UnrecoverableError, __version__
from ipusim.torch import optim, profiling
from ipusim.torch.accessor import AsynchronousDataAccessor
from ipusim.torch.annotations import (
    BeginBlock,
    Block,
    BlockFunction,
    NameScope,
    dynamic_slice,
    dynamic_update,
    identity_loss,
    ipu_print_tensor,
    isRunningOnIpu,
    nop,
    outfeed,
    recomputationCheckpoint,
    removeBlocks,
    serializedMatMul,
    set_available_memory,
    set_overlap_for_input,
    set_overlap_for_output,
)
from ipusim.torch.control import cond, for_loop, while_loop
from ipusim.torch.custom_ops import custom_op
from ipusim.torch.enums import (
    AutoStage,
    CommGroupType,
    ConnectionType,
    DataLoaderMode,
    HalfFloatCastingBehavior,
    Liveness,
    MatMulSerializationMode,
    MeanReductionStrategy,
    MultiConvPlanType,
    OutputMode,
    OverlapMode,
    ReductionType,
    SharingStrategy,
    SyncPattern,
    VariableRetrievalMode,
)
from ipusim.torch.executor import PoplarExecutor, inferenceModel, load, trainingModel
from ipusim.torch.graph_runs import CompiledRuns
from ipusim.torch.hooks import registerPostCompileHook, registerPreCompileHook
from ipusim.torch.host_functions import CPU
from ipusim.torch.loader import DataLoader
from ipusim.torch.log import setLogLevel
from ipusim.torch.multi_conv import MultiConv
from ipusim.torch.options import Options, TensorLocationSettings, ipuHardwareIsAvailable, ipuHardwareVersion
from ipusim.torch.quantize import quantizeWeights
from ipusim.torch.searches import ctc_beam_search_decoder, fps, nearest
from ipusim.torch.strategies import (
    ParallelPhasedExecution,
    Phase,
    PipelinedExecution,
    SerialPhasedExecution,
    ShardedExecution,
    Stage,
)
from ipusim.torch.structure import ICustomArgParser, registerCustomArgParser

__all__ = [
    "CPU",
    "ApplicationError",
    "AsynchronousDataAccessor",
    "AutoStage",
    "BeginBlock",
    "Block",
    "BlockFunction",
    "CommGroupType",
    "CompiledRuns",
    "ConnectionType",
    "DataLoader",
    "DataLoaderMode",
    "Error",
    "HalfFloatCastingBehavior",
    "ICustomArgParser",
    "InputError",
    "Liveness",
    "MatMulSerializationMode",
    "MeanReductionStrategy",
    "MultiConv",
    "MultiConvPlanType",
    "NameScope",
    "Options",
    "OutputMode",
    "OverlapMode",
    "ParallelPhasedExecution",
    "Phase",
    "PipelinedExecution",
    "PoplarExecutor",
    "RecoverableError",
    "ReductionType",
    "SerialPhasedExecution",
    "ShardedExecution",
    "SharingStrategy",
    "Stage",
    "SyncPattern",
    "TensorLocationSettings",
    "UnrecoverableError",
    "VariableRetrievalMode",
    "__version__",
    "cond",
    "ctc_beam_search_decoder",
    "custom_op",
    "dynamic_slice",
    "dynamic_update",
    "for_loop",
    "fps",
    "identity_loss",
    "inferenceModel",
    "ipuHardwareIsAvailable",
    "ipuHardwareVersion",
    "ipu_print_tensor",
    "isRunningOnIpu",
    "load",
    "nearest",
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
    "set_overlap_for_input",
    "set_overlap_for_output",
    "trainingModel",
    "while_loop",
]
