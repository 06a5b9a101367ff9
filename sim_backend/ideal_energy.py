"""The non-coherent sum on the ``ideal`` bench: symbols, with known gains and unknown phases."""

import math

import numpy as np

from testbed.core.scheme import ChannelKnowledge, Scheme, round_draw
from testbed.core.seeds import complex_normal, generator
from testbed.core.units import Array
from testbed.core.uplink import Job, Sum
from testbed.modem.energy import EnergyCode
from testbed.modem.ofdm import Ofdm


def energy_sum(
    job: Job, round_index: int, scheme: Scheme, vectors: Array, coefficients: Array
) -> Sum:
    seed, link = job.experiment.seed, job.experiment.link
    norms = np.linalg.norm(vectors, axis=1)
    draw = round_draw(seed, round_index)
    plan = scheme.plan(ChannelKnowledge(round_index, np.abs(coefficients), draw, norms))
    code = EnergyCode(Ofdm(job.bench.modem), job.dimension, round_index)
    sending = np.flatnonzero(plan.prescalers)
    largest = float(code.rms(norms[sending]).max(initial=0)) or 1.0
    symbols = math.prod(code.shape)
    received = complex_normal(generator(seed, "ideal energy noise", round_index), symbols)
    received *= largest * math.sqrt(link.noise_psd_w_per_hz / link.symbol_energy_j)
    for device in sending:
        arrival = np.sqrt(plan.prescalers[device]) * np.exp(1j * np.angle(coefficients[device]))
        received += complex(arrival) * code.encode(vectors[device], int(device)).ravel()
    estimate = code.decode(received / math.sqrt(plan.postscaler))
    return Sum(estimate, plan, symbols / link.bandwidth_hz)
