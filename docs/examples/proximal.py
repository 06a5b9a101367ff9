"""FedProx, after Li et al., arXiv 1812.06127: local epochs, held near the server's model."""

import torch

from testbed import Classification, LocalTraining


class Proximal(Classification):
    def __init__(self, pull: float = 0.1, epochs: int = 2) -> None:
        self.pull, self.epochs = pull, epochs

    def train(self, local: LocalTraining) -> None:
        pairs = [(one, one.detach().clone()) for one in local.model.parameters()]
        optimizer = torch.optim.SGD(local.model.parameters(), lr=local.step_size)
        for _ in range(self.epochs):
            for batch in local.epoch():
                distance = sum((now - start).square().sum() for now, start in pairs)
                optimizer.zero_grad()
                (local.loss(batch) + self.pull / 2 * distance).backward()
                optimizer.step()
