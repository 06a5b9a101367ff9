"""Any coding, with its mistakes turned into messages before they reach a bench."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from testbed.codings.analog import Analog
from testbed.codings.energy_pairs import EnergyPairs
from testbed.core.coding import (
    IN_TURNS,
    Access,
    Coding,
    CodingContext,
    CodingSource,
    Encoded,
    Sender,
)
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.seeds import generator
from testbed.core.units import Array, energy
from testbed.plugins import imports
from testbed.plugins.declarations import declared_by, gives_signs_only
from testbed.plugins.options import Options
from testbed.plugins.stateless import Twins, alike, lent, read_only, updated

BUILT_IN: dict[str, Coding] = {
    "coherent": Analog(),
    "non-coherent": EnergyPairs(),
    "control-plane": Analog("exact"),
    "orthogonal": Analog("orthogonal"),
}
_ROUNDING = 1e-4
_NONE: Mapping[str, Any] = {}


class GuardedCoding:
    def __init__(self, coding: Coding, source: CodingSource) -> None:
        self.source = source
        self.own = source.name not in BUILT_IN
        """A built-in one loses nothing: the sum of its symbols decodes to that of the vectors."""
        self._who = f"the coding of {source.name}"
        self._twins = Twins(lambda: coding)
        with imports.blamed(f"{self._who}: reading its access"):
            self.access = coding.access
            self.signs_only = gives_signs_only(coding)
        if self.access not in get_args(Access):
            choices = ", ".join(get_args(Access))
            raise InputError(f"{self._who}: set its access to one of {choices}")

    def encode(
        self, vector: Array, sender: Sender, context: CodingContext, twice: bool = True
    ) -> Encoded:
        """Its norm is given, and its memory is whole. ``twice`` has a fresh copy agree."""
        if not twice:
            return self._encode(self._twins.working, vector, sender, context)
        with self._twins.watching_shared() as changed:
            encoded = self._encode(self._twins.working, vector, sender, context)
        again = self._encode(self._twins.fresh(), vector, sender, context)
        first, second = ({**one.memory, "": one.symbols} for one in (encoded, again))
        self._require_pure(changed, alike(first, second) and encoded.bits == again.bits)
        return encoded

    def decode(
        self, received: Array, weights: Array, context: CodingContext, twice: bool = True
    ) -> Array:
        """float32 ``[dimension]``."""
        given = read_only(received), read_only(weights), context
        with imports.blamed(f"{self._who}: decoding"), self._twins.watching_shared() as changed:
            estimate = again = self._real(self._twins.working.decode(*given))
            if twice:
                again = self._real(self._twins.fresh().decode(*given))
        if estimate.shape != (context.dimension,):
            raise InputError(
                f"{self._who}: decode to shape ({context.dimension},), not {estimate.shape}"
            )
        if not np.isfinite(estimate).all() and np.isfinite(received).all():
            raise InputError(
                f"{self._who}, round {context.round}: its estimate is not finite; "
                "decode a sum to finite values, also one in which nobody has sent"
            )
        self._require_pure(changed, alike({"": estimate}, {"": again}))
        return estimate

    def signed_source(self, context: CodingContext, devices: int) -> CodingSource:
        """For the nodes, which check that they have found the same coding."""
        return replace(self.source, signature=self.signature(context, devices) if self.own else ())

    def signature(self, context: CodingContext, devices: int) -> tuple[float, ...]:
        """Some sums of what it makes of a fixed vector. Any process must find the same."""
        rng = generator(0, "coding signature")
        vector = rng.standard_normal(context.dimension, np.float32)
        symbols = self.encode(vector / math.sqrt(len(vector)), Sender(0), context).symbols
        weights = np.eye(1, devices)[0]
        received = np.outer(weights, symbols) if self.access in IN_TURNS else symbols
        both = np.concatenate([symbols, self.decode(received.astype(np.float32), weights, context)])
        return tuple(float(both @ rng.standard_normal(len(both))) for _ in range(4))

    def require_signature(self, own: tuple[float, ...], other: Sequence[float]) -> None:
        """It differs if the coding drew as it was made. Another computer may round otherwise."""
        self._require_pure([], math.dist(own, other) <= _ROUNDING * math.hypot(*own))

    def _encode(
        self, coding: Coding, vector: Array, sender: Sender, context: CodingContext
    ) -> Encoded:
        shown, given = read_only(vector), replace(sender, memory=lent(sender.memory))
        with imports.blamed(f"{self._who}: encoding"):
            encoded = coding.encode(shown, given, context)
            symbols = vector if encoded.symbols is shown else self._real(encoded.symbols).copy()
            memory = updated(sender.memory, encoded.memory, f"{self._who}: its memory")
            bound = None if encoded.norm is None else float(encoded.norm)
            bits = None if encoded.bits is None else float(encoded.bits)
        where = f"{self._who}, round {context.round}, device {sender.device}"
        if symbols.ndim != 1 or not symbols.size:
            raise InputError(f"{where}: give symbols of shape (length,), not {symbols.shape}")
        if self.access == "energy" and (symbols < 0).any():
            raise InputError(f"{where}: an energy is negative; send a sign as a pair of energies")
        total = symbols.sum(dtype=float) if self.access == "energy" else energy(symbols)
        if not math.isfinite(norm := math.sqrt(total)):
            raise InputError(
                f"{where}: its symbols are not finite; encode any vector, also one of zeros, "
                "to finite values"
            )
        if bound is not None and not norm * (1 - _ROUNDING) <= bound < math.inf:
            raise InputError(
                f"{where}: its symbols have a norm of {norm:.4g}, and it reports {bound:.4g}; "
                "report no less, or leave norm out"
            )
        if self.access == "digital" and not 0 < (bits or 0) < math.inf:
            raise InputError(f"{where}: its bits are {bits}; give Encoded.bits, above 0")
        return Encoded(symbols, memory, norm if bound is None else bound, bits)

    def _real(self, values: Array) -> Array:
        if np.iscomplexobj(values):
            raise InputError(f"{self._who}: give real values, and a complex one as its two parts")
        return np.asarray(values, np.float32)

    def _require_pure(self, changed: list[str], agrees: bool) -> None:
        if changed or not agrees:
            fault = f"changes {changed[0]}" if changed else "draws by itself"
            raise InputError(
                f"{self._who} keeps state on itself or {fault}, which other processes and a "
                "resumed run would not share; return state as Encoded.memory, read it from "
                "sender.memory, and draw from context.generator() or sender.generator(context)"
            )


def coding_of(scheme: str, transport: Any, options: Mapping[str, Any] = _NONE) -> GuardedCoding:
    """For the controller: what this scheme names as its transport."""
    if isinstance(transport, str) and transport in BUILT_IN:
        return GuardedCoding(BUILT_IN[transport], CodingSource(transport))
    coding: Any = declared_by(scheme).transport
    if coding is None or isinstance(coding, str) or transport is not coding:
        raise InputError(
            f"scheme {scheme}: set its transport, as an attribute of its class, to one of "
            f"{', '.join(BUILT_IN)}, or to your coding's class or an instance of it"
        )
    if isinstance(coding, type):
        with imports.blamed(f"the coding of {scheme}: setting up"):
            coding = Options.of(scheme, "coding_options").bound(options)()
    sha256 = imports.fingerprints({"scheme": scheme}).get("scheme")
    return GuardedCoding(coding, CodingSource(scheme, sha256))


def declared_access(experiment: Experiment) -> Access:
    """Before the scheme is made. One that a function makes counts as coherent until then."""
    transport = declared_by(experiment.scheme).transport or "coherent"
    return coding_of(experiment.scheme, transport, experiment.coding_options).access


def coding_at(source: CodingSource, options: Mapping[str, Any] = _NONE) -> GuardedCoding:
    """For a node, which has to have the controller's very code."""
    if source.name in BUILT_IN:
        return coding_of(source.name, source.name)
    coding = coding_of(source.name, declared_by(source.name).transport, options)
    if coding.source.sha256 != source.sha256:
        raise InputError(
            f"scheme {source.name}: this node has other code than the controller; "
            "give both the same file, and leave it alone during a run"
        )
    return coding
