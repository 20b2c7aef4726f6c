"""Runs and trains PyTorch models on the simulated IPU. The API is that of PopTorch, Graphcore's library for IPUs.

Wrap a `torch.nn.Module` with `inferenceModel` or `trainingModel`, and call the result as you would the module. The
first call traces the model, which records the operations that it performs, and compiles those for the device. `Options`
chooses the machine and how the work is divided. docs/pytorch.md is the manual.

The descriptions use these terms:

- The *host* is the computer that runs Python, and the *device* is the simulated hardware.
- A device has one or more *chips*, or IPUs. A chip has many *tiles*, each of which is a core with its own memory.
- *Streaming memory* is the large, slow memory outside the chips.
- A *micro-batch* is the samples that pass through the model's `forward` together.
- A *device iteration* is one micro-batch in inference, and one update of the weights in training. A single call can run
  many of them without returning to the host.
- A *replica* is a copy of the model that runs on its own chips, with its own micro-batches.
- A *block* is a part of the model that you assign to a chip.
"""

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
