"""The choices that options take."""

from enum import IntEnum


class OutputMode(IntEnum):
    """Says which micro-batches' outputs a call returns for each replica. See `Options.outputMode`."""

    Final = 0
    """A call returns only the output of the last micro-batch."""
    EveryN = 1
    """A call returns the outputs of device iterations n, 2n and so on, where n is the `output_return_period`."""
    All = 2
    """A call returns the output of every micro-batch."""
    Sum = 3
    """A call returns the sum of the outputs of all the micro-batches."""
    Default = 4
    """This means `All` for inference, and `Final` for training."""


class ReductionType(IntEnum):
    """Says how the gradients of several micro-batches and replicas are combined for one update."""

    Sum = 0
    """The gradients are added."""
    Mean = 1
    """The gradients are averaged."""
    NoReduction = 2
    """This exists because PopTorch has it. No option accepts it."""


class ConnectionType(IntEnum):
    """Says when an executor takes a device. See `Options.connectionType`."""

    Always = 0
    """The executor takes a device as soon as the model has been compiled. This is the default."""
    OnDemand = 1
    """The executor takes a device only when it first needs one to run."""
    Never = 2
    """The model can be compiled and saved, and running it raises `InputError`."""


class CommGroupType(IntEnum):
    """Says how the replicas are divided into groups of a given size."""

    All = 0
    """All the replicas form one group."""
    Consecutive = 1
    """Neighbours form a group: four replicas in groups of two are {0, 1} and {2, 3}."""
    Orthogonal = 2
    """A group's members are evenly spread: four replicas in groups of two are {0, 2} and {1, 3}."""
    NoGrouping = 3
    """Each replica is a group of its own."""


class AutoStage(IntEnum):
    """PopTorch's ways to form stages from blocks. An execution strategy accepts one, and it has no effect."""

    SameAsIpu = 0
    AutoIncrement = 1


class MatMulSerializationMode(IntEnum):
    """Says along which axis `serializedMatMul` splits the product `lhs @ rhs`."""

    InputChannels = 0
    """The rows of `lhs` are split, and the partial results are joined."""
    ReducingDim = 1
    """The axis that the product sums over is split, and the partial results are added."""
    OutputChannels = 2
    """The columns of `rhs` are split, and the partial results are joined."""
    Disabled = 3
    """The product is not split."""


class MeanReductionStrategy(IntEnum):
    """Says when the division happens in a mean of gradients, which matters for the range of 16-bit floats."""

    Running = 0
    """A running mean is kept, which cannot overflow. This is the default if gradients are accumulated in 16 bits."""
    Post = 1
    """The gradients are added, and their sum is divided at the end."""
    PostAndLoss = 2
    """The loss is divided by the number of replicas, and the sum of the gradients by the number of micro-batches."""


class Liveness(IntEnum):
    """Says when phased execution moves activations to streaming memory, to make room on the chips."""

    AlwaysLive = 0
    """Activations stay on the chips. This is the default."""
    OffChipAfterFwd = 1
    """An activation leaves after the last forward phase that uses it, and returns for the backward pass."""
    OffChipAfterFwdNoOverlap = 2
    """This is like `OffChipAfterFwd`, but takes less memory, as a phase's stores end before the next one's loads."""
    OffChipAfterEachPhase = 3
    """This is like `OffChipAfterFwd`, but activations also leave between any two phases."""


class OverlapMode(IntEnum):
    """Says how far the transfer of an input or an output may overlap with computation.

    The overlapping modes use I/O tiles, which `Options.TensorLocations.numIOTiles` sets aside.
    """

    NoOverlap = 0
    """The tensor is transferred only when it is needed, while the tiles wait."""
    OverlapAccumulationLoop = 1
    """The tensor travels during the micro-batch before or after its own, and the host link buffers one more."""
    OverlapDeviceIterationLoop = 2
    """This is like `OverlapAccumulationLoop`, but the host link buffers three more."""


class MultiConvPlanType(IntEnum):
    """Says how the convolutions within a `MultiConv` block share a chip."""

    Parallel = 0
    """Independent convolutions of one shape run at once, each on its share of the tiles. This is the default."""
    Serial = 1
    """The convolutions run one after another."""


class VariableRetrievalMode(IntEnum):
    """Says what the host holds of a parameter that `replicaGrouping` has given a value for each group of replicas."""

    OnePerGroup = 0
    """Axis 0 of the host's parameter has a row for each group."""
    AllReplicas = 1
    """Compiling gives axis 0 of the host's parameter a row for each replica."""


class SyncPattern(IntEnum):
    """Says which chips wait for each other before each micro-batch's inputs and outputs are transferred."""

    Full = 0
    """All the chips of all the replicas wait for each other."""
    SinglePipeline = 1
    """Each chip transfers without waiting for any other. This is the default."""
    ReplicaAndLadder = 2
    """The chips of each replica wait for each other."""


class HalfFloatCastingBehavior(IntEnum):
    """Says in which type a matrix product or a convolution of a float16 and a float32 operand is computed."""

    FloatDowncastToHalf = 0
    """The float32 operand is converted to float16."""
    HalfUpcastToFloat = 1
    """The float16 operand is converted to float32. This is the default."""


class DataLoaderMode(IntEnum):
    """Says where and how a `DataLoader` assembles its batches."""

    Sync = 0
    """The loader works as PyTorch's does. This is the default."""
    Async = 1
    """Another process loads batches ahead of their use, through an `AsynchronousDataAccessor`."""
    AsyncRebatched = 2
    """This is like `Async`, but that process loads pieces of `rebatched_worker_size` samples, and joins them."""


class SharingStrategy(IntEnum):
    """Says how an `AsynchronousDataAccessor` starts its worker process. Batches always return in shared memory."""

    SharedMemory = 0
    """The worker is spawned as a new interpreter, so the data set must be picklable."""
    FileSystem = 1
    """This has the same effect as `SharedMemory`."""
    Fork = 2
    """The worker is forked, which also works for a data set that cannot be pickled."""
    ForkServer = 3
    """The worker comes from Python's fork server, so the data set must be picklable. This is the default."""
