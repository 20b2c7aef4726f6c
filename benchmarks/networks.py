"""MiniLM and ResNet-50 from Hugging Face, as ONNX files with inputs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]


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
    return Model("MiniLM-L6", Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), inputs)


def resnet() -> Model:
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    path = ROOT / "build/resnet-50.onnx"
    if not path.exists():
        import torch
        from transformers import AutoModelForImageClassification

        network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50", return_dict=False).eval()
        torch.onnx.export(network, (torch.from_numpy(image),), str(path), input_names=["image"], dynamo=False)
    return Model("ResNet-50", path, {"image": image})
