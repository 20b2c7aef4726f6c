"""The choices that options take."""

from enum import IntEnum


class OutputMode(IntEnum):
    Final = 0
    EveryN = 1
    All = 2
    Sum = 3
    Default = 4


class ReductionType(IntEnum):
    Sum = 0
    Mean = 1
    NoReduction = 2


class ConnectionType(IntEnum):
    Always = 0
    OnDemand = 1
    Never = 2


class CommGroupType(IntEnum):
    All = 0
    Consecutive = 1
    Orthogonal = 2
    NoGrouping = 3


class AutoStage(IntEnum):
    SameAsIpu = 0
    AutoIncrement = 1


class MatMulSerializationMode(IntEnum):
    InputChannels = 0
    ReducingDim = 1
    OutputChannels = 2
    Disabled = 3


class MeanReductionStrategy(IntEnum):
    Running = 0
    Post = 1
    PostAndLoss = 2


class Liveness(IntEnum):
    AlwaysLive = 0
    OffChipAfterFwd = 1
    OffChipAfterFwdNoOverlap = 2
    OffChipAfterEachPhase = 3


class OverlapMode(IntEnum):
    NoOverlap = 0
    OverlapAccumulationLoop = 1
    OverlapDeviceIterationLoop = 2


class MultiConvPlanType(IntEnum):
    Parallel = 0
    Serial = 1


class VariableRetrievalMode(IntEnum):
    OnePerGroup = 0
    AllReplicas = 1


class SyncPattern(IntEnum):
    Full = 0
    SinglePipeline = 1
    ReplicaAndLadder = 2


class HalfFloatCastingBehavior(IntEnum):
    FloatDowncastToHalf = 0
    HalfUpcastToFloat = 1


class DataLoaderMode(IntEnum):
    Sync = 0
    Async = 1
    AsyncRebatched = 2


class SharingStrategy(IntEnum):
    SharedMemory = 0
    FileSystem = 1
    Fork = 2
    ForkServer = 3
