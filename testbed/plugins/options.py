"""A scheme's and a coding's options: the keyword arguments of whatever makes them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import Field, create_model

from testbed import plugins
from testbed.core.config.fields import Number, Section, Switch, Whole
from testbed.core.config.reading import validate
from testbed.plugins.declarations import declared_by
from testbed.plugins.imports import blamed

OPTION_TABLES = "scheme_options", "coding_options"

_STRICT: dict[Any, Any] = {float: Number, int: Whole, bool: Switch}
_BY_DEFAULT: dict[type, Any] = {float: Number, bool: Switch, str: str}
_BY_KEYWORD = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY

Origin = Callable[[Sequence[Any]], str]


@dataclass(frozen=True)
class Options:
    """What one of the experiment's tables of options may hold."""

    table: str
    scheme: str
    make: Any
    """``None`` if there is nothing to make."""

    @classmethod
    def of(cls, scheme: str, table: str) -> "Options":
        if table == "scheme_options":
            return cls(table, scheme, plugins.load("schemes", scheme))
        transport = declared_by(scheme).transport
        return cls(table, scheme, transport if isinstance(transport, type) else None)

    @property
    def names(self) -> list[str]:
        return [one.name for one in self._parameters() if one.kind in _BY_KEYWORD]

    @property
    def defaults(self) -> dict[str, Any]:
        return {one.name: one.default for one in self._parameters() if one.default is not one.empty}

    def takes(self, name: str) -> bool:
        return name in self.names or any(one.kind == one.VAR_KEYWORD for one in self._parameters())

    def checked(self, given: Mapping[str, Any], origin: Origin) -> dict[str, Any]:
        """Those that it takes, each as the type that its annotation or its default shows."""
        fields: dict[str, Any] = {}
        for one in self._parameters():
            if one.kind in _BY_KEYWORD and (one.name in given or one.default is one.empty):
                fields[one.name] = one
        values = {name: value for name, value in given.items() if self.takes(name)}
        if not fields:
            return values
        # Under aliases, since an option may have the name of one of a model's own members.
        with blamed(f"scheme {self.scheme}: reading the types of its {self.table}"):
            typed: dict[str, Any] = {
                f"option_{name}": (self._type_of(one, given.get(name)), Field(alias=name))
                for name, one in fields.items()
            }
            inner: dict[str, Any] = {
                self.table: (create_model("Table", __base__=Section, **typed), ...)
            }
            schema = create_model("Options", __base__=Section, **inner)
        table = {name: values[name] for name in fields if name in values}
        found = getattr(validate(schema, {self.table: table}, origin), self.table)
        return values | {name: getattr(found, f"option_{name}") for name in fields}

    def bound(self, given: Mapping[str, Any]) -> Any:
        """``make``, with these options."""
        options = self.checked(given, lambda _: f"scheme {self.scheme}")
        return partial(self.make, **options) if options else self.make

    def _parameters(self) -> list[inspect.Parameter]:
        if self.make is None:
            return []
        with blamed(f"scheme {self.scheme}: setting up"):
            signature = inspect.signature(self.make, follow_wrapped=False)
        parameters = list(signature.parameters.values())
        return parameters[1:] if self.table == "scheme_options" else parameters

    def _type_of(self, parameter: inspect.Parameter, value: Any) -> Any:
        annotation = parameter.annotation
        if isinstance(annotation, str):
            annotation = self._resolved(annotation)
        if annotation is not parameter.empty:
            return _strict(annotation)
        if type(parameter.default) is int:  # Such as `scale=1`, which need not stay whole.
            return Whole if isinstance(value, int) else Number
        return _BY_DEFAULT.get(type(parameter.default), Any)

    def _resolved(self, annotation: str) -> Any:
        """One that names what only a type checker imports counts as none."""
        module = inspect.getmodule(self.make.func if isinstance(self.make, partial) else self.make)
        holder = SimpleNamespace(__annotations__={"option": annotation})
        try:
            return get_type_hints(holder, vars(module) if module else {}, include_extras=True)[
                "option"
            ]
        except NameError:
            return inspect.Parameter.empty


def _strict(kind: Any) -> Any:
    """So that neither text nor a switch passes for a number."""
    if get_origin(kind) is Annotated:
        inner, *limits = get_args(kind)
        return Annotated[_strict(inner), *limits]
    if get_origin(kind) in (Union, UnionType):
        return reduce(or_, map(_strict, get_args(kind)))
    return _STRICT.get(kind, kind)
