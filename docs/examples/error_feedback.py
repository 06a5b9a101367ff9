"""A coding with memory: a device sends a quarter of its entries, and keeps the rest for later.

testbed run biased-ota --scheme error_feedback.py:InvertedQuarters
"""

import numpy as np

from testbed import Encoded, Plan


class RandomQuarter:
    access = "coherent"

    def entries(self, context):
        """All devices and the server draw the same entries, so no index has to be sent."""
        return context.generator().permutation(context.dimension)[::4]

    def encode(self, vector, sender, context):
        if sender.memory:  # A device that stayed silent still owes its whole update.
            vector = vector + sender.memory["rest" if sender.last_weight else "whole"]
        entries, rest = self.entries(context), vector.copy()
        rest[entries] = 0
        return Encoded(vector[entries], memory={"whole": vector, "rest": rest})

    def decode(self, received, weights, context):
        estimate = np.zeros(context.dimension)
        estimate[self.entries(context)] = received
        return estimate


class InvertedQuarters:
    """Devices in a deep fade stay silent. The others arrive at the highest common amplitude."""

    transport = RandomQuarter()

    def __init__(self, link):
        self.link, self.budget = link, np.sqrt(link.dimension * link.symbol_energy_j)

    def plan(self, knowledge):
        sends = knowledge.gains > 0.4 * np.sqrt(self.link.path_gains)
        norms = self.link.gradient_bound if knowledge.norms is None else knowledge.norms + 1e-9
        most = np.where(sends, self.budget * knowledge.gains / norms, np.inf).min(axis=-1)
        return Plan(np.where(sends, most[..., None], 0.0), most * sends.shape[-1])
