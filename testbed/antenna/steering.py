"""Aiming an array from pilots, on any bench."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from testbed.antenna.averaging import averaged
from testbed.antenna.each_round import RoundBeams, aims_each_round
from testbed.antenna.fades import Fades, common_k, sound_fades
from testbed.antenna.fitting import Fit, fit_scan
from testbed.antenna.learnt import Learnt
from testbed.antenna.problem import Design, DesignCost, Field, Problem, beam_gains, for_all
from testbed.antenna.scan import Scan, scan, stops_m
from testbed.antenna.solvers import Solver
from testbed.antenna.weighing import worth_moving
from testbed.core.array_rig import ArrayRig, ArraySounding
from testbed.core.config.array import wavelength_m
from testbed.core.run_config import RunConfig
from testbed.core.scheme import LinkStatistics, PlanFor
from testbed.core.units import Array, pairs
from testbed.plugins.declarations import declared_by

_WARM_EFFORT = 0.15
"""Of the first solve's effort, for the later ones, which start from the last design."""
_STALE = 1.02
"""On a still channel a design is kept until its r has grown by this."""
_FIT_WORTH = 4
"""A fit's prediction counts for this many soundings."""
_LEAST_GAIN = 1e-30


@dataclass(frozen=True)
class Aim:
    beam: Array
    """q, complex ``[antennas]``, of unit norm: the server takes q^H y."""
    selected: Array | None
    """A mask ``[devices]``, if the solver makes its own selection."""
    details: dict[str, Any]
    """Fields for the round's record."""

    def told_to(self, plan_for: PlanFor) -> PlanFor:
        return lambda knowledge: plan_for(replace(knowledge, selected=self.selected))


class Steering:
    """For a scheme that ``steers``, the array is aimed in every round. For any other the antennas
    are placed once, so that the weakest device's average gain is as high as it can be. Its beam is
    chosen with them, or anew in each round. Positions or a beam that are given stay as they are.

    ``known`` gives a round's field outright, in place of scans and fits: that is for a bench with
    perfect knowledge.
    """

    def __init__(
        self,
        config: RunConfig,
        rig: ArrayRig,
        known: Callable[[int | None], Field] | None = None,
    ) -> None:
        experiment = config.experiment
        assert experiment.array is not None
        self._array = array = experiment.array
        self._rig, self._known, self._seed = rig, known, experiment.seed
        self._rician_k = config.assumed_rician_k
        self._rail = array.rail(config.carrier_hz)
        self._wavelength_m = wavelength_m(config.carrier_hz)
        self._solver = Solver.named(array.solver, array.effort, array.dc_threshold)
        self._roams, self._given_beam = array.roams, array.unit_beam
        self._standing_m = array.standing_m(config.carrier_hz)
        self._plain = experiment.link.server_antennas is not None
        self._aims_each_round = aims_each_round(experiment)
        self.each_round: RoundBeams | None = None
        """After ``start``, if a scheme that does not steer gets a beam for each round."""
        self.steers = declared_by(experiment.scheme).steers
        self.scan: Scan | None = None
        self.fit: Fit | None = None
        self.positions_m = rig.positions_m
        self.beam: Array = np.eye(array.antennas, dtype=complex)[0]
        self._design: Design | None = None
        self._belief: ArraySounding | None = None
        self._statistics = (np.zeros(0), 0.0)

    def start(self) -> tuple[Array, float]:
        """Learn the channel, and return the average power gains ``[devices]`` and the Rician K.

        They are those through the beam, or of one antenna for a scheme that steers.
        """
        if self._array.moves and not self._roams:
            self._move(self._standing_m)
        if self._known:
            self.fit = Fit(self._known(None), np.ones(len(self.beam), complex))
        elif self._roams:
            stops = stops_m(self._rail, self._array.scan_step_wavelengths * self._wavelength_m)
            self.scan = scan(self._rig, stops, self._array.scan_soundings)
            self.fit = fit_scan(self.scan, self._wavelength_m)
        self.positions_m = self._rig.positions_m
        if self.steers:
            gains, rician_k = np.mean(np.abs(self._heard()) ** 2, axis=(1, 2)), self._rician_k
        else:
            warm = self._place_once()
            gains, rician_k = self._follow() if self._aims_each_round else self._aim_once(warm)
        self._statistics = (np.maximum(gains, _LEAST_GAIN).astype(float), rician_k)
        return self._statistics

    def aim(self, round_index: int, link: LinkStatistics, counts: Array | None = None) -> Aim:
        """Call it after the gradients are made, and before the round's sounding.

        ``counts`` are the devices' samples, and 0 for one that is left out; equal if not given.
        """
        travel_s, selected = 0.0, None
        if self._array.moves and not np.array_equal(self._rig.positions_m, self.positions_m):
            travel_s += self._move(self.positions_m)
        details: dict[str, Any] = {}
        counts = np.ones(len(link.path_gains)) if counts is None else counts
        present = counts > 0
        if self.each_round:
            self.beam = self.each_round.next(self._sound(round_index), present, round_index)
        if self.steers:
            objective = DesignCost(counts[present].astype(float), link.noise_to_power)
            design, moved_s = self._redesign(round_index, objective, present)
            selected = present.copy()
            selected[present] = design.selected
            self._design = replace(design, selected=selected)
            self.beam, travel_s = design.beam, travel_s + moved_s
            details = {"selected": int(selected.sum()), "r": design.r}
        details |= {"positions_m": self.positions_m.tolist(), "travel_s": travel_s}
        details["beam"] = pairs(self.beam)
        return Aim(self.beam, selected if self._solver.selects else None, details)

    def state(self) -> dict[str, Any]:
        learnt = self._design, self._belief, self.fit, self._statistics
        return Learnt(self.positions_m, self.beam, *learnt).state()

    def restore(self, state: dict[str, Any]) -> tuple[Array, float]:
        """In place of ``start``. It moves nothing: the next ``aim`` does, if need be.

        For fixed antennas, a state from other positions is void, and what ``start`` found stays.
        """
        if not (self._array.moves or np.array_equal(state["positions_m"], self.positions_m)):
            return self._statistics
        learnt = Learnt.restored(state, self._wavelength_m)
        self.positions_m, self.beam, self._design, self._belief, self.fit, self._statistics = learnt
        return self._statistics

    def _redesign(
        self, round_index: int, objective: DesignCost, present: Array
    ) -> tuple[Design, float]:
        """The design for those present and the positions really reached, and the travel time."""
        last = self._design and replace(self._design, selected=self._design.selected[present])
        still = math.isinf(self._rician_k)
        sounding = self._sound(round_index)
        here = self._held(objective, sounding.channels[present, None])
        if last and still and last.selected.any():
            r = objective.value(beam_gains(here.channels, last.beam), last.selected)
            if r <= _STALE * last.r:
                return last, 0.0
        solver = self._solver
        if last:
            solver = replace(solver, effort=solver.effort * _WARM_EFFORT)
        stay = last and solver.solve(here, self._seed, round_index, 0, warm=[last])
        if not self._roams or (stay and (still or solver.name == "rma")):
            return stay or solver.solve(here, self._seed, round_index, 0), 0.0

        assert self.fit is not None
        weighed = stay
        if not (stay or still or solver.name == "rma"):
            weighed = solver.solve(here, self._seed, round_index, 0)
        turns = self.fit.chains / np.abs(self.fit.chains)
        field = self._field(round_index, sounding).of(present)
        anywhere = self._anywhere(objective, field)
        warm = [replace(stay, beam=stay.beam / turns)] if stay else []
        target = solver.solve(anywhere, self._seed, round_index, 1, warm=warm)
        if weighed:
            steady = replace(anywhere, field=self.fit.field.of(present))
            before = steady.adopted(replace(weighed, beam=weighed.beam / turns))
            lasting = before.r / steady.adopted(target).r
            travel_s = self._rig.travel_s(self.positions_m, target.positions_m)
            gain = weighed.r / target.r
            if not worth_moving(self._array, self._rician_k, travel_s, gain, lasting):
                return weighed, 0.0
        travel_s = self._move(target.positions_m)
        there = self._held(objective, self._sound(round_index).channels[present, None])
        warm = [replace(target, beam=target.beam * turns)]
        return solver.solve(there, self._seed, round_index, 2, warm=warm), travel_s

    def _sound(self, round_index: int | None) -> ArraySounding:
        """On a still channel, earlier soundings from here and the fit improve on a new one."""
        raw, belief = self._rig.sound(round_index), self._belief
        sounding = ArraySounding(raw.channels.astype(complex), raw.error_powers.astype(float))
        if not math.isinf(self._rician_k):
            return sounding
        if belief is None and self.fit:
            predicted = self.fit.field.at(self.positions_m)[:, 0] * self.fit.chains
            belief = ArraySounding(predicted, sounding.error_powers / _FIT_WORTH)
        self._belief = averaged(belief, sounding)
        return self._belief

    def _field(self, round_index: int, sounding: ArraySounding) -> Field:
        assert self.fit is not None
        if self._known:
            return self._known(round_index)
        if math.isinf(self._rician_k):
            return self.fit.field
        return self.fit.tracked(self._rician_k, self.positions_m, sounding)

    def _heard(self) -> Array:
        """``[devices, soundings, antennas]``, whose mean power is the path gain."""
        if self.scan:
            return self.scan.channels
        if self._plain and not math.isinf(self._rician_k):
            return sound_fades(self._rig).channels
        return self._sound(None).channels[:, None]

    @property
    def _solver_for_all(self) -> Solver:
        return self._solver if self._solver.own else Solver("default", self._solver.effort)

    def _place_once(self) -> list[Design]:
        """Move to where the average gains are best, and return the design for there, if any."""
        if not (self.fit and self._roams):
            return []
        field = self.fit.faded(self._rician_k)
        anywhere = self._anywhere(for_all(len(field.cosines)), field)
        target = self._solver_for_all.solve(anywhere, self._seed, 0, 1)
        self._move(target.positions_m)
        return [replace(target, beam=target.beam / self.fit.chains.conj())]

    def _follow(self) -> tuple[Array, float]:
        still = math.isinf(self._rician_k)
        fades = Fades.still(self._sound(None)) if still else sound_fades(self._rig)
        here = self._held(for_all(len(fades.channels)), fades.channels)
        favours_all = self._array.favours == "all"
        self.each_round = RoundBeams(self._solver_for_all, self._seed, here, favours_all)
        self.beam, gains, rician_k = self.each_round.statistics(fades)
        return gains, rician_k

    def _aim_once(self, warm: list[Design]) -> tuple[Array, float]:
        rician_k, fades = self._rician_k, None
        if math.isinf(rician_k):
            modes = self._sound(None).channels[:, None]
        elif self.fit:
            modes = self.fit.faded(rician_k).at(self.positions_m) * self.fit.chains
        else:
            fades = sound_fades(self._rig)
            modes = fades.modes
        here = self._held(for_all(len(modes)), modes)
        self.beam = self._solver_for_all.solve(here, self._seed, 0, 2, warm=warm).beam
        gains = beam_gains(modes, self.beam)
        if math.isinf(rician_k):
            return gains, math.inf
        if fades:
            return gains, fades.rician_k(self.beam, self._sound(None), rician_k)
        return gains, common_k(*(beam_gains(part, self.beam) for part in np.split(modes, [1], 1)))

    def _anywhere(self, objective: DesignCost, field: Field) -> Problem:
        """The field is the air's, so a beam that is given meets it through the receive chains."""
        assert self.fit is not None
        beam = self._given_beam
        if beam is not None:
            beam = beam * self.fit.chains.conj() / np.linalg.norm(beam * self.fit.chains)
        return replace(self._held(objective, field.at(self.positions_m)), field=field, beam=beam)

    def _held(self, objective: DesignCost, modes: Array) -> Problem:
        return Problem(objective, self._rail, self.positions_m, modes, beam=self._given_beam)

    def _move(self, positions_m: Array) -> float:
        start_m = self._rig.positions_m
        self.positions_m, self._belief = self._rig.move_to(positions_m), None
        return self._rig.travel_s(start_m, self.positions_m)
