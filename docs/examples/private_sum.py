"""A coding with options: each device clips its vector, and adds noise for differential privacy.

testbed run baselines --scheme private_sum.py:PrivateSum --set coding_options.noise_multiplier=0.2

Other data would move a clipped vector by at most twice the clip. With the multiplier z, a device's
symbols in a round are (2 / z^2)-zCDP for all of its data together, and rounds add up. Ten devices
learn only under a weak guarantee: a strong one takes thousands. A device's loss and its gradient's
norm still go to the controller as they are, and so does the gradient if the bench has its audit on.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from testbed import Encoded, Plan

Positive = Annotated[float, Field(gt=0)]


class GaussianMechanism:
    access = "coherent"

    def __init__(self, clip: Positive = 1.0, noise_multiplier: Positive = 0.05):
        self.clip, self.deviation = clip, clip * noise_multiplier

    def encode(self, vector, sender, context):
        clipped = vector * self.clip / max(float(np.linalg.norm(vector)), self.clip)
        # Not context.generator(): the server could draw the same, and take the noise out again.
        return Encoded(sender.generator(context).normal(clipped, self.deviation))

    def decode(self, received, weights, context):
        return received


class PrivateSum:
    """Devices in a deep fade stay silent. The others arrive at the highest common amplitude."""

    transport = GaussianMechanism

    def __init__(self, link, cutoff: float = 0.1):
        self.link, self.least_gains = link, np.sqrt(cutoff * link.path_gains)

    def plan(self, knowledge):
        link, sends = self.link, knowledge.gains > self.least_gains
        norms = link.gradient_bound if knowledge.norms is None else knowledge.norms + 1e-9
        each = np.sqrt(link.dimension * link.symbol_energy_j) * knowledge.gains / norms
        most = np.where(sends, each, np.inf).min(axis=-1)
        return Plan(np.where(sends, most[..., None], 0.0), most * np.maximum(sends.sum(-1), 1))
