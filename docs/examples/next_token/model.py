"""A small LSTM, which takes its vocabulary from the file beside it."""

from language import TOKENS
from torch import Tensor, nn


class Lstm(nn.Module):
    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.head = nn.Linear(width, TOKENS)

    def forward(self, tokens: Tensor) -> Tensor:
        """Logits ``[batch, steps, tokens]``."""
        return self.head(self.lstm(self.embedding(tokens))[0])
