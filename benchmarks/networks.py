"""MiniLM and ResNet-50 from Hugging Face, as ONNX files with inputs."""

import hashlib
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]


class Unavailable(Exception):
    """A file could not be downloaded, or did not arrive whole."""


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass
class Source:
    """One revision of a model on the hub. The manual's cycle counts are of exactly these files."""

    repository: str
    revision: str
    #: The SHA-256 of each file.
    digests: dict[str, str]

    def fetch(self) -> Path:
        """The folder in the hub's cache that has the files."""
        for name, digest in self.digests.items():
            try:
                path = Path(hf_hub_download(self.repository, name, revision=self.revision))
            except Exception as error:  # The hub's client and its HTTP library have many classes, with no common base.
                raise Unavailable(f"cannot download {name} of {self.repository}: {error}") from error
            if _digest(path) != digest:
                raise Unavailable(f"{path} is damaged; remove the file that it links to")
        return path.parents[name.count("/")]


MINILM = Source(
    "Xenova/all-MiniLM-L6-v2",
    "751bff37182d3f1213fa05d7196b954e230abad9",
    {"onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"},
)
QUANTIZED_MINILM = Source(
    MINILM.repository,
    MINILM.revision,
    {"onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"},
)
RESNET = Source(
    "microsoft/resnet-50",
    "34c2154c194f829b11125337b98c8f5f9965ff19",
    {
        "config.json": "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
        "model.safetensors": "9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e",
    },
)


@dataclass
class Model:
    name: str
    path: Path
    inputs: dict[str, NDArray[Any]]

    def arguments(self, folder: Path, replicas: int = 1) -> list[str]:
        """For `ipusim run`. The inputs' files go in the folder."""
        for name, value in self.inputs.items():
            np.save(folder / f"{name}.npy", np.concatenate([value] * replicas))
        return [
            str(self.path),
            f"--replicas={replicas}",
            *(f"--input={name}={folder / name}.npy" for name in self.inputs),
        ]


def minilm() -> Model:
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    return Model("MiniLM-L6", MINILM.fetch() / "onnx/model.onnx", inputs)


def resnet() -> Model:
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    path = ROOT / "build/resnet-50.onnx"
    # It says what the file was made from, so that a cut or outdated one is exported again.
    stamp = path.with_suffix(".stamp")

    def description() -> str:
        return f"{RESNET.revision} torch {version('torch')} transformers {version('transformers')} {_digest(path)}\n"

    if not (path.exists() and stamp.exists() and stamp.read_text() == description()):
        import torch
        from transformers import AutoModelForImageClassification

        network = AutoModelForImageClassification.from_pretrained(RESNET.fetch(), return_dict=False).eval()
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            torch.onnx.export(network, (torch.from_numpy(image),), str(draft), input_names=["image"], dynamo=False)
            draft.replace(path)
        stamp.write_text(description())
    return Model("ResNet-50", path, {"image": image})
