"""What a node does for each command. It cannot tell a simulated radio from a real one."""

from contextlib import ExitStack

from testbed.control import messages as m
from testbed.control.receiver import Receiver
from testbed.control.transmitter import Transmitter
from testbed.core import plugins
from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.config.experiment import Experiment
from testbed.core.errors import BenchError
from testbed.core.radio import Overlay, Radio, RadioSettings
from testbed.core.uplink import Job
from testbed.drivers.corrected import CorrectedRadio
from testbed.drivers.opening import open_radio, settings_for


class Agent:
    """Hosts the server's radio, or any number of devices and their radios."""

    def __init__(self) -> None:
        self._opened = ExitStack()
        self._radios: dict[int, Radio] = {}
        self._corrected: dict[int, CorrectedRadio] = {}
        self._role: Receiver | Transmitter | None = None

    def handle(self, command: m.Command) -> m.Reply:
        match command, self._role:
            case m.Setup() as setup, None:
                return self._set_up(setup)
            case m.ReadClock(radio), _:
                return m.Clocked(self._radios[radio].now())
            case m.Configure(settings), _:
                own = self._radios.keys() & settings.keys()
                return m.Ready({index: self._configure(index, settings[index]) for index in own})
            case m.Correct(corrections), _:
                for index in self._corrected.keys() & corrections.keys():
                    self._corrected[index].corrections = corrections[index]
            case m.Level(levels), _:
                for index, overlay in self._radios.items():
                    if isinstance(overlay, Overlay):
                        overlay.level(levels[index])
            case m.Prepare() as prepare, Transmitter() as transmitter:
                return transmitter.prepare(prepare)
            case m.Send() as send, Transmitter() as transmitter:
                transmitter.send(send)
            case m.Listen() as listen, Receiver() as receiver:
                receiver.listen(listen)
            case m.Collect(), (Transmitter() | Receiver()) as role:
                return role.collect()
            case _:
                raise BenchError(f"this node cannot do {type(command).__name__} now")
        return m.Done()

    def make_safe(self) -> None:
        """Silence every radio, also when one of them fails to."""
        with ExitStack() as stack:
            for radio in self._radios.values():
                stack.callback(radio.make_safe)

    def close(self) -> None:
        self._opened.close()

    def _configure(self, index: int, settings: RadioSettings) -> m.RadioState:
        applied = self._radios[index].configure(settings)
        return m.RadioState(self._radios[index].capabilities, applied)

    def _set_up(self, setup: m.Setup) -> m.Ready:
        experiment = Experiment.model_validate_json(setup.experiment_json)
        bench = Bench.model_validate_json(setup.bench_json)
        job = Job(experiment, bench, setup.dimension, setup.payload)
        states = {}
        for order in setup.radios:
            spec = RadioSpec.model_validate_json(order.spec_json)
            radio = open_radio(spec, bench)
            self._opened.callback(radio.close)
            radio = self._corrected[order.radio] = CorrectedRadio(radio)
            if setup.overlay:
                radio = plugins.load("overlays", "overlay")(radio, job, order.devices)
            self._radios[order.radio] = radio
            settings = settings_for(spec, job, radio.capabilities)
            states[order.radio] = self._configure(order.radio, settings)
        if m.SERVER_RADIO in self._radios:
            self._role = Receiver(job, self._radios[m.SERVER_RADIO])
        else:
            devices = {order.radio: order.devices for order in setup.radios}
            self._role = Transmitter(job, self._radios, devices)
        return m.Ready(states)
