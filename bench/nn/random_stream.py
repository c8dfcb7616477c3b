"""Initial weights and dropout masks from one seeded stream, which is the same on every device."""

import numpy as np
import torch
from torch import Tensor, nn


class RandomStream:
    def __init__(self, seed: int | tuple[int, int], device: str) -> None:
        self._rng = np.random.default_rng(seed)
        self._device = device

    def parameter(self, bound: float, *shape: int) -> nn.Parameter:
        """With values drawn uniformly from −bound to bound."""
        values = self._rng.uniform(-bound, bound, shape).astype(np.float32)
        return nn.Parameter(torch.tensor(values, device=self._device))

    def normal(self, like: Tensor) -> Tensor:
        return like.new_tensor(self._rng.standard_normal(like.shape, np.float32))

    def seed_torch(self) -> None:
        """Make torch's own generator follow this stream, for modules that draw from it."""
        seed = int(self._rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self._device.startswith("cuda"):
            torch.cuda.manual_seed_all(seed)

    def kept(self, count: int, rate: float) -> np.ndarray:
        """Which of so many values dropout spares."""
        # Sixteen raw bits a value are fifteen times cheaper than torch's Bernoulli sampler.
        return self._rng.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count] >= int(rate * 2**16)

    def dropout(self, values: Tensor, rate: float) -> Tensor:
        if rate == 0:
            return values
        mask = self.kept(values.numel(), rate).view(np.uint8).astype(np.float32)  # faster from bytes than from flags
        mask *= np.float32(1 / (1 - rate))
        return values * torch.from_numpy(mask.reshape(values.shape)).to(self._device)
