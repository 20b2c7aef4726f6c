"""PyTorch workloads for sweeps. Each is given a point's options and parameters, and returns the model that it ran."""

import torch
from torch import Tensor, nn

import ipusim.torch as poptorch


def smollm2_tokens(options: poptorch.Options) -> poptorch.PoplarExecutor:
    """Greedy generation of one sequence in float16. The model has the sizes of SmolLM2-135M, and no weights."""
    import transformers  # Only this workload needs it.

    sizes = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
    config = transformers.AutoConfig.for_model("llama", **sizes, **heads, tie_word_embeddings=True, eos_token_id=None)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float16)
    executor = poptorch.inferenceModel(model.eval(), options)
    executor.generate(torch.arange(16)[None], max_new_tokens=3, do_sample=False)
    return executor


class Regression(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True)

    def forward(self, x: Tensor, wanted: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.encoder(x), wanted)


def train_encoder(options: poptorch.Options, batch: int, precision: str) -> poptorch.PoplarExecutor:
    """One training step of an encoder layer. The replicas share the batch."""
    dtype = {"f32": torch.float32, "f16": torch.float16}[precision]
    executor = poptorch.trainingModel(Regression().to(dtype), options)
    executor(torch.randn(batch, 16, 64, dtype=dtype), torch.randn(batch, 16, 64, dtype=dtype))
    return executor
