"""A scheme with state: the devices that have waited longest get to send.

testbed run biased-ota --scheme oldest_first.py:OldestFirst
"""

import numpy as np

from testbed import ChannelKnowledge, LinkStatistics, Plan

SENDERS = 4
DEEP_FADE = 0.4
"""A share of a device's rms gain. Below it, the device would drag the others' power down."""


class OldestFirst:
    transport = "coherent"

    def __init__(self, link: LinkStatistics) -> None:
        self.present = link.present
        self.least_gains = DEEP_FADE * np.sqrt(link.path_gains)
        self.most = np.sqrt(link.dimension * link.symbol_energy_j) / link.gradient_bound

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        # The state covers every device by its id, and the gains only those that are present.
        at_first = np.zeros((*knowledge.draw.shape, len(self.present)), int)
        ages = knowledge.state.get("ages", at_first) + 1
        waited = ages[..., self.present]

        able = knowledge.gains > self.least_gains
        queue = np.argsort(-waited * able, axis=-1, kind="stable")
        chosen = able & (np.argsort(queue, axis=-1) < SENDERS)
        ages[..., self.present] = np.where(chosen, 0, waited)

        weakest = np.where(chosen, knowledge.gains, np.inf).min(axis=-1, keepdims=True)
        prescalers = np.where(chosen, self.most * weakest, 0.0)
        # With nobody to send, an infinite postscaler leaves the model where it is.
        postscaler = np.where(chosen.any(axis=-1), prescalers.sum(axis=-1), np.inf)
        return Plan(prescalers, postscaler, state={"ages": ages})
