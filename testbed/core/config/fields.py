"""Building blocks for the schemas. A setting's description is its comment in written files."""

from typing import Annotated, Any

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    Strict,
)
from pydantic_core import to_jsonable_python

from testbed.core.config import references
from testbed.core.config.given import Given
from testbed.core.config.references import is_reference

FORMAT_VERSION = 1


class Conflict(ValueError):
    """What a schema raises for settings that are each valid, but not together."""


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _plugin(text: str) -> str:
    return references.checked(text) if is_reference(text) else text.strip().lower()


def _known_version(version: int) -> int:
    if version != FORMAT_VERSION:
        raise ValueError(
            f"this release reads version {FORMAT_VERSION}, not {version}; upgrade ota-testbed"
        )
    return version


def _storable(options: dict[str, Any]) -> dict[str, Any]:
    try:
        tomli_w.dumps(to_jsonable_python(options))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"a run's files cannot hold one of these values ({error!s:.80}); "
            "give numbers, text, lists and tables, and leave out what is None"
        ) from error
    return options


AnyCase = BeforeValidator(_lower)
Whole = Annotated[int, Strict(), BeforeValidator(_whole)]
Number = Annotated[float, Strict(), Field(allow_inf_nan=False)]
Switch = Annotated[bool, Strict()]
Name = Annotated[str, AnyCase]
Plugin = Annotated[str, AfterValidator(_plugin)]
"""An entry point's name, or a reference to the user's own code."""
Storable = AfterValidator(_storable)
Options = Annotated[dict[str, Any], Storable]
Keywords = Annotated[dict[str, JsonValue], Storable]
"""Arguments for code that the experiment names."""
Version = Annotated[Whole, AfterValidator(_known_version)]


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A field; ``...`` as the default makes it required."""
    return Field(default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="constants")

    _given: Given = Given()

    @property
    def given(self) -> Given:
        """Of a whole experiment or bench, once it is loaded."""
        return self._given

    def note(self, given: Given) -> None:
        self._given = given
