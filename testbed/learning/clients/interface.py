"""What every kind of client comes down to, and the kind that needs no Flower."""

from collections.abc import Mapping
from typing import Any, Protocol

from testbed.core.units import Array

SETTING = "learning.client"

Arrays = dict[str, Array]
"""In the model's order."""
Config = Mapping[str, bool | int | float | str]


class Client(Protocol):
    """Answers are as the user's code gave them, and are checked by whoever asks."""

    def get_parameters(self, config: Config) -> Any:
        """A list of arrays, which is empty if the client does not tell."""

    def fit(self, arrays: Arrays, config: Config) -> Any:
        """The arrays after training, the number of examples, and metrics."""

    def evaluate(self, arrays: Arrays, config: Config) -> Any:
        """The loss, the number of examples, and metrics."""


NOT_EVALUATED: tuple[None, int, dict[str, float]] = None, 0, {}


class PlainClient:
    """A ``NumPyClient``, or any object with its methods. Only ``fit`` is required."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def get_parameters(self, config: Config) -> Any:
        tells = hasattr(self._client, "get_parameters")
        return self._client.get_parameters(dict(config)) if tells else []

    def fit(self, arrays: Arrays, config: Config) -> Any:
        return self._client.fit(list(arrays.values()), dict(config))

    def evaluate(self, arrays: Arrays, config: Config) -> Any:
        if not hasattr(self._client, "evaluate"):
            return NOT_EVALUATED
        return self._client.evaluate(list(arrays.values()), dict(config))
