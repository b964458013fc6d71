"""The torch module behind `networks.layers`."""

import torch
from torch import Tensor, nn


class Stack(nn.Sequential):
    """On a CPU it runs on oneDNN: on AMD's processors, torch's usual matrix product has half the speed."""

    def forward(self, values: Tensor) -> Tensor:
        if not (values.is_cpu and torch.backends.mkldnn.is_available()):
            return super().forward(values)
        for layer in self:
            if isinstance(layer, nn.LeakyReLU):  # which oneDNN's tensors lack
                values = layer(values.to_dense())
            else:
                values = layer(values if values.is_mkldnn else values.to_mkldnn())
        return values.to_dense()
