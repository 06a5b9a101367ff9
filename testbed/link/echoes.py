"""What pilots have shown of each link, and the cyclic prefix that holds its echoes."""

import math
from collections.abc import Mapping

from testbed.core.config.bench import Modem
from testbed.modem.ofdm import Ofdm
from testbed.modem.profile import Profile

_MARGIN_SAMPLES = 2
_PREFIX_STEP = 8


class Echoes:
    """A radio may be aligned on any of its paths, so the prefix holds the spread on both sides."""

    def __init__(
        self,
        modem: Modem,
        profiles: Mapping[int, Profile] | None = None,
        sounded: Profile | None = None,
    ) -> None:
        """Ranging does not pass through an overlay's channel, nor through any fade. ``sounded``
        is the widest that a sounding has shown beyond it."""
        self._modem = modem
        self.profiles, self.sounded = profiles or {}, sounded
        self._all = [*self.profiles.values(), *filter(None, [sounded])]
        self.spread_samples = max((one.spread_samples for one in self._all), default=0)
        self.paths = max((len(one.shares) for one in self._all), default=1)
        self.folded = max((one.folded for one in self._all), default=0.0)
        longest = min(self.needed_prefix, modem.max_cyclic_prefix or modem.fft_size)
        self.ofdm = Ofdm(modem).with_prefix(max(longest, modem.cyclic_prefix) if profiles else None)

    def lacks(self, profile: Profile) -> bool:
        return profile.spread_samples > self.spread_samples + _MARGIN_SAMPLES

    @property
    def interference(self) -> float:
        """The most that any link's echoes spill past the prefix, as a share of its power."""
        return max((one.interference(self.ofdm) for one in self._all), default=0.0)

    @property
    def needed_prefix(self) -> int:
        return _PREFIX_STEP * math.ceil(2 * (self.spread_samples + _MARGIN_SAMPLES) / _PREFIX_STEP)

    @property
    def slip_samples(self) -> float:
        """A greater delay is a slip, and not another path that has become the strongest."""
        beyond_echoes = self.spread_samples + _MARGIN_SAMPLES
        return min(max(self._modem.cyclic_prefix / 4, beyond_echoes), self.ofdm.fft_size / 2 - 1)
