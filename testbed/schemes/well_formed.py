"""The shapes and values that a plan must have, whatever its energy."""

import numpy as np

from testbed.core.coding import Access
from testbed.core.errors import InputError
from testbed.core.scheme import ChannelKnowledge, Plan
from testbed.core.units import Array


def require_well_formed(name: str, access: Access, plan: Plan, knowledge: ChannelKnowledge) -> None:
    shape = knowledge.gains.shape
    for_each = access == "orthogonal" and plan.postscaler.shape == shape
    if plan.prescalers.shape != shape or not (for_each or plan.postscaler.shape == shape[:-1]):
        raise InputError(
            f"scheme {name}: give prescalers of shape {shape} and a postscaler of shape "
            f"{shape[:-1]}, not {plan.prescalers.shape} and {plan.postscaler.shape}"
        )
    _require_subcarriers(name, access, plan.subcarriers, knowledge.subcarrier_gains)
    sends = plan.prescalers > 0
    if plan.subcarriers is not None:
        sends &= plan.subcarriers.any(axis=-1)
    _require_rates(name, access, plan.rates, sends)
    usable = np.isfinite(plan.prescalers).all() and (plan.prescalers >= 0).all()
    divides = np.isfinite(plan.postscaler) | ~(sends if for_each else sends.any(axis=-1))
    if not (usable and divides.all() and (plan.postscaler > 0).all()):
        raise InputError(
            f"scheme {name}, round {knowledge.round}: prescalers must be finite and not "
            "negative, and the postscaler finite and above zero; it may be infinite only "
            "when no device sends"
        )
    for key, values in plan.state.items():
        if values.shape[: len(shape) - 1] != shape[:-1]:
            raise InputError(
                f"scheme {name}: each trial has its own state, so start the shape of "
                f"'{key}' with {shape[:-1]}, as knowledge.draw's; it is {values.shape}"
            )


def _require_subcarriers(
    name: str, access: Access, factors: Array | None, gains: Array | None
) -> None:
    if factors is None:
        return
    if gains is None or access != "coherent":
        raise InputError(
            f"scheme {name}: a plan for each subcarrier needs per_subcarrier = True in "
            "its class, and the coherent access"
        )
    if factors.shape != gains.shape or not (np.isfinite(factors) & (factors >= 0)).all():
        raise InputError(
            f"scheme {name}: give subcarriers of shape {gains.shape}, finite and not "
            f"negative; their shape is {factors.shape}"
        )


def _require_rates(name: str, access: Access, rates: Array | None, sends: Array) -> None:
    if access != "digital":
        if rates is not None:
            raise InputError(
                f"scheme {name}: only a coding with the digital access has rates; leave them out"
            )
    elif rates is None or rates.shape != sends.shape or not (rates[sends] > 0).all():
        raise InputError(
            f"scheme {name}: its coding is digital, so give rates of shape "
            f"{sends.shape}, above zero for each device that sends"
        )
