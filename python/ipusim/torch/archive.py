"""An exported model: a zip file with a manifest, the executable, the device's state and perhaps the Python module."""

from __future__ import annotations

import io
import json
import os
import pickle
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ipusim import _core
from ipusim._target import PathLike
from ipusim.errors import InputError
from ipusim.ir.arrays import Array, numpy_type
from ipusim.torch import optim
from ipusim.torch.device_state import DeviceState
from ipusim.torch.interface import Interface
from ipusim.torch.log import logger
from ipusim.torch.options import Options
from ipusim.torch.tensors import as_tensor
from ipusim.torch.updates import Updates
from ipusim.torch.weights import state_of

VERSION = 1
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
    RecursionError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
)


def _check_same(ours: dict[str, Any], stored: dict[str, Any], section: str = "") -> None:
    for name in (name for name in ours if name in stored):
        if isinstance(ours[name], dict):
            _check_same(ours[name], stored[name], f"{section}{name}.")
        elif ours[name] != stored[name]:
            raise InputError(
                f"the file was compiled with {section}{name} = {stored[name]}, and the options say {ours[name]}"
            )


@dataclass
class Archive:
    options: Options
    #: That of each entry point.
    interfaces: list[Interface]
    executable: _core.Executable
    #: One value for all replicas, or one for each.
    state: dict[str, list[Array]]
    #: Each name of each parameter and buffer: [its first name, its type, and whether it is a parameter].
    tensors: dict[str, list[Any]]
    optimizer: dict[str, Any] | None
    export_model: bool
    pickled: bytes | None
    #: The rank that saved it.
    process: int
    #: The options as the file has them. It lacks any that had no effect in the version that wrote it.
    stored_options: dict[str, Any]

    @property
    def updates(self) -> Updates | None:
        return next((interface.updates for interface in self.interfaces if interface.updates), None)

    def host_value(self, name: str) -> Array:
        distribution = self.interfaces[0].distributions.get(name)
        return distribution.join(self.state[name]) if distribution else self.state[name][0]

    def check_fits(self, model: nn.Module, options: Options, training: bool, processes: int) -> None:
        if (self.updates is not None) != training:
            raise InputError(f"the file's model is for {'inference' if training else 'training'}")
        # A file that lacks these was compiled without them.
        _check_same(dict(options._of_the_program()), {"tensor_parallel": 1, "stages": None} | self.stored_options)
        shapes = {name: tuple(tensor.shape) for name, tensor in state_of(model).items()}
        stored = {name: self.host_value(name).shape for name, _, _ in self.tensors.values()}
        if differing := shapes.items() ^ stored.items():
            raise InputError(f"'{min(differing)[0]}' is not in both the model and the file with one shape")
        if (compiled_for := self.executable.replicas // options.replication_factor) != processes:
            raise InputError(f"the file was compiled to train in {compiled_for} processes, and there are {processes}")


def _file_at(path: PathLike) -> Path:
    """A folder stands for the file `model.poptorch` in it."""
    return Path(path, "model.poptorch") if os.fspath(path).endswith("/") or Path(path).is_dir() else Path(path)


def _describe_tensors(model: nn.Module) -> dict[str, list[Any]]:
    first: dict[int, str] = {}
    named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    return {name: [first.setdefault(id(x), name), str(x.dtype)[6:], isinstance(x, nn.Parameter)] for name, x in named}


def _describe_optimizer(optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.item() if isinstance(value, torch.Tensor) else value

    groups = [
        {key: plain(value) for key, value in group.items() if key != "params"} for group in optimizer.param_groups
    ]
    ours = next(one for one in type(optimizer).__mro__ if one.__module__.startswith(("torch.", "ipusim.")))
    return {"class": ours.__name__, "groups": groups}


def _storable(array: Array) -> Array:
    """The types of ml_dtypes are stored as plain bytes, since a .npy file cannot name them. The executable does."""
    return array if hasattr(np, array.dtype.name) else array.view(f"V{array.itemsize}")


def write(
    path: PathLike,
    model: nn.Module,
    optimizer: torch.optim.Optimizer | None,
    options: Options,
    interfaces: Sequence[Interface],
    device: DeviceState,
    *,
    export_model: bool,
    random_state: bool,
) -> None:
    """If it fails, any earlier file stays as it was."""
    manifest: dict[str, Any] = {
        "ipusim_model": VERSION,
        "options": options._as_json(),
        "interface": interfaces[0].as_json(),
        "tensors": _describe_tensors(model),
        "optimizer": optimizer and _describe_optimizer(optimizer),
        "export_model": export_model,
        "state": {},
    }
    if len(interfaces) > 1:
        manifest["more_interfaces"] = [interface.as_json() for interface in interfaces[1:]]
    left_out = [] if random_state else device.random_names()
    target = _file_at(path).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            device.executable.save(Path(folder, "program.ipux"))
            with zipfile.ZipFile(Path(folder, "draft"), "w") as file:
                file.write(Path(folder, "program.ipux"), "program.ipux")
                for number, name in enumerate(name for name in device.names if name not in left_out):
                    values = device.read_all(name)
                    manifest["state"][name] = entry = f"state/{number}.npy"
                    with file.open(entry, "w", force_zip64=True) as stored:
                        distinct = values[:1] if all(one is values[0] for one in values) else values
                        np.save(stored, _storable(np.stack(distinct)))
                if export_model:
                    try:
                        file.writestr("model.pickle", pickle.dumps(model))
                    except (pickle.PicklingError, AttributeError, TypeError) as error:
                        logger.info("the exported model has no Python module, which cannot be pickled: %s", error)
                file.writestr("manifest.json", json.dumps(manifest, indent=1))
            Path(folder, "draft").replace(target)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error}") from error


def read(path: PathLike) -> Archive:
    """It runs no code from the file."""
    try:
        with zipfile.ZipFile(_file_at(path)) as file, tempfile.TemporaryDirectory() as folder:
            if any(
                entry.compress_type != zipfile.ZIP_STORED and entry.file_size > 1 << 34 for entry in file.infolist()
            ):
                raise InputError("a part of it unpacks to more than 16 GiB")
            manifest = json.loads(file.read("manifest.json"))
            if manifest["ipusim_model"] > VERSION:
                raise InputError(
                    f"it has format version {manifest['ipusim_model']}, newer than this ipusim's {VERSION}"
                )
            options = Options()
            # A file from elsewhere must not name files to read or write here, and this process knows its own rank.
            local = ("cache_path", "profile_dir", "device", "machine", "machine_settings", "Distributed")
            options._read_json({key: value for key, value in manifest["options"].items() if key not in local})
            executable = _core.Executable(file.extract("program.ipux", folder))
            state = {name: np.load(io.BytesIO(file.read(entry))) for name, entry in manifest["state"].items()}
            state |= {name: x.view(executable.initial(name).dtype) for name, x in state.items() if x.dtype.kind == "V"}
            return Archive(
                options,
                [Interface.from_json(one) for one in (manifest["interface"], *manifest.get("more_interfaces", ()))],
                executable,
                {name: [values[replica, ...] for replica in range(len(values))] for name, values in state.items()},
                manifest["tensors"],
                manifest["optimizer"],
                manifest["export_model"],
                file.read("model.pickle") if "model.pickle" in file.namelist() else None,
                manifest["options"]["Distributed"]["process_id"],
                manifest["options"],
            )
    except _DAMAGE as error:
        raise InputError(f"cannot load {os.fspath(path)} as an exported model: {error}") from error


class ExportedModule(nn.Module):
    """Holds the parameters and buffers of a model whose code was not loaded."""

    def forward(self, *args: object, **kwargs: object) -> None:
        raise InputError("this model was loaded without its code; load it with trusted=True to run it on the host")


def module_of(archive: Archive) -> nn.Module:
    model = ExportedModule()
    made: dict[str, torch.Tensor] = {}
    for name, (first, dtype, is_parameter) in archive.tensors.items():
        if first not in made:
            tensor = as_tensor(archive.host_value(first).astype(numpy_type(dtype)))
            made[first] = nn.Parameter(tensor, tensor.is_floating_point()) if is_parameter else tensor
        *owners, own = name.split(".")
        owner: nn.Module = model
        for step in owners:
            if step not in owner._modules:
                owner.add_module(step, ExportedModule())
            owner = owner.get_submodule(step)
        (owner._parameters if is_parameter else owner._buffers)[own] = made[first]  # type: ignore[assignment]
    return model


def optimizer_of(archive: Archive, model: nn.Module) -> torch.optim.Optimizer | None:
    updates = archive.updates
    if updates is None or archive.optimizer is None:
        return None
    groups = [
        {**settings, "params": [model.get_parameter(name) for name in group.weights]}
        for settings, group in zip(archive.optimizer["groups"], updates.groups, strict=True)
    ]
    classes = {one.__name__: one for one in (optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop, optim.LAMB)}
    norm = None if np.isinf(updates.max_gradient_norm) else updates.max_gradient_norm
    types = {name: getattr(torch, dtype) for name, dtype in updates.types.items()}
    made: Any = classes[archive.optimizer["class"]]
    optimizer: torch.optim.Optimizer = made(
        groups, lr=0.0, loss_scaling=updates.loss_scale, max_grad_norm=norm, **types
    )
    return optimizer
