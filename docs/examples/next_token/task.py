"""Predicting the next token at every step of a sequence."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class NextToken:
    targets = "tokens"

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(outputs.flatten(0, 1), targets.flatten())

    def metrics(self, tested: Iterable[tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
        logits, tokens = (torch.cat(parts) for parts in zip(*tested, strict=True))
        return {
            "perplexity": self.loss(logits, tokens).exp(),
            "accuracy": (logits.argmax(dim=-1) == tokens).float().mean(),
        }
