"""Refusals that name the user's line."""

from pathlib import Path

import torch

from ipusim import _places
from ipusim.errors import InputError
from ipusim.torch.recording import current

TORCH_FOLDER = f"{Path(torch.__file__).parent}/"
KEEP_AS_TENSOR = "keep it as a tensor, or return it and call .item() on the result"
IGNORED_SEED = "a seed or a generator within a model has no effect, as the device has its own; use Options.randomSeed"
USE_A_BUFFER = "only parameters and buffers last from call to call on the device, so use register_buffer"


def user_line() -> tuple[str, int]:
    if (tracer := current.get()) is None:
        return _places.user_line(TORCH_FOLDER)
    if place := tracer.recording.place:
        return place[:2]
    return _places.user_line(TORCH_FOLDER, excluded=tracer.recording.settings.excluded_places)


def refusal(what: str) -> InputError:
    return InputError("{}:{}: {}".format(*user_line(), what))
