"""Training one model in all the processes that `mpirun` has started."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from ipusim import _core
from ipusim.errors import InputError
from ipusim.torch.log import warn
from ipusim.torch.options import Options
from ipusim.torch.tensors import as_numpy, as_tensor


def job_for_training(options: Options) -> _core.Job | None:
    """None if this process trains on its own."""
    processes, process = options.Distributed.numProcesses, options.Distributed.processId
    if processes == 1:
        return None
    job = None if options.device else _core.Job.launched()
    if job is None:
        warn("each process trains on its own: gradients are reduced only under mpirun, between private devices")
    elif (job.rank, job.ranks) != (process, processes):
        raise InputError(f"the options say process {process} of {processes}, and mpirun {job.rank} of {job.ranks}")
    return job


def take_first_process_state(job: _core.Job, state: Mapping[str, Tensor]) -> None:
    """Replicas that start from different weights would stay different."""
    ours = repr([(name, tuple(tensor.shape), tensor.dtype) for name, tensor in state.items()]).encode()
    if job.broadcast(ours) != ours:
        raise InputError(f"process {job.rank} has a model with other tensors than process 0's")
    for tensor in (tensor for tensor in state.values() if not tensor.is_meta):
        array = as_numpy(tensor)
        first = np.frombuffer(job.broadcast(array.tobytes()), array.dtype).reshape(array.shape)
        tensor.data.copy_(as_tensor(first.copy()))
