"""What a node does for each command. Its shots are the same on simulated and real radios."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import cast

from testbed import plugins
from testbed.antenna.mounting import stage_rail
from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Data
from testbed.core.errors import BenchError
from testbed.core.radio import Overlay, Radio, RadioSettings, Scene
from testbed.core.run_config import RunConfig
from testbed.drivers.corrected import CorrectedRadio
from testbed.drivers.locks import locked
from testbed.drivers.opening import open_radio, open_stage, settings_for
from testbed.learning.workloads import GivenVectors, Workload, workload_for
from testbed.net import messages as m
from testbed.node.grants import Grants
from testbed.node.mover import Mover, true_positions_m
from testbed.node.receiver import Receiver
from testbed.node.transmitter import Transmitter


class Agent:
    """Hosts the server's radio, or any number of devices and their radios.

    A node that was started by hand has ``grants``. One that the controller started is its owner's.
    """

    def __init__(self, data_folder: Path | None = None, grants: Grants | None = None) -> None:
        self._data_folder = data_folder
        self._grants = grants
        self._withholds = False
        self._max_tx_gain_db: float | None = None
        self._opened = ExitStack()
        self._radios: dict[int, Radio] = {}
        self._corrected: dict[int, CorrectedRadio] = {}
        self._overlays: dict[int, Overlay] = {}
        self._scenes: list[Scene] = []
        self._mover: Mover | None = None
        self._role: Receiver | Transmitter | None = None

    def handle(self, command: m.Command) -> m.Reply:
        match command, self._role:
            case m.Setup() as setup, None:
                return self._set_up(setup)
            case m.ReadClock(radio), _:
                clock = self._radios[radio]
                return m.Clocked(clock.now(), m.Leads.of(clock.capabilities))
            case m.ReadRadio(radio), _ if self._radios[radio].capabilities.reads_back:
                return self._read_back(radio)
            case m.Configure(settings), _:
                own = self._radios.keys() & settings.keys()
                return m.Ready({index: self._configure(index, settings[index]) for index in own})
            case m.Correct(corrections), _:
                for index in self._corrected.keys() & corrections.keys():
                    self._corrected[index].corrections = corrections[index]
            case m.Level(levels), _:
                for index, overlay in self._overlays.items():
                    overlay.level(levels[index])
            case m.Move() as move, Receiver() if self._mover:
                return self._mover.move(move)
            case m.Place() as place, _:
                for overlay in self._overlays.values():
                    overlay.place(true_positions_m(place))
            case m.Age(rounds, moved_s), _:
                for scene in self._scenes:
                    scene.age(rounds, moved_s)
            case m.Prepare(work), Transmitter() as transmitter:
                collect = work.collect and not self._withholds
                return transmitter.prepare(replace(work, collect=collect))
            case m.Evaluate(round_index, model), Transmitter() as transmitter:
                return m.Evaluated(transmitter.encoder.evaluate(round_index, model))
            case m.KeepMemory(), Transmitter() as transmitter:
                transmitter.encoder.keep()
            case m.Send() as send, Transmitter() as transmitter:
                transmitter.send(send)
            case m.Stage(send), Transmitter() as transmitter:
                transmitter.stage(send)
            case m.Release() as release, Transmitter() as transmitter:
                transmitter.release(release)
            case m.Listen() as listen, Receiver() as receiver:
                receiver.listen(listen)
            case m.Collect(), (Transmitter() | Receiver()) as role:
                return role.collect()
            case _:
                raise BenchError(f"this node cannot do {type(command).__name__} now")
        return m.Done()

    def make_safe(self) -> None:
        """Silence every radio and stop the stage, also when one of them fails to."""
        with ExitStack() as stack:
            for radio in self._radios.values():
                stack.callback(radio.make_safe)
            if self._mover:
                stack.callback(self._mover.stage.stop)

    def close(self) -> None:
        self._opened.close()

    def _own(self, data: Data) -> Data:
        """The experiment's data as this node keeps them."""
        if self._data_folder is None:
            return self._grants.download(data) if self._grants else data
        if data.file:
            return data.model_copy(update={"file": str(self._data_folder / Path(data.file).name)})
        return data.model_copy(update={"source": "folder", "folder": str(self._data_folder)})

    def _configure(self, index: int, settings: RadioSettings) -> m.RadioState:
        applied = self._radios[index].configure(settings)
        return m.RadioState(self._radios[index].capabilities, applied, self._max_tx_gain_db)

    def _read_back(self, index: int) -> m.RadioRead:
        try:
            return m.RadioRead(self._corrected[index].read_back())
        except BenchError as error:
            return m.RadioRead(None, str(error))

    def _set_up(self, setup: m.Setup) -> m.Ready:
        experiment = Experiment.model_validate_json(setup.experiment_json)
        bench = Bench.model_validate_json(setup.bench_json)
        self._max_tx_gain_db = bench.safety.max_tx_gain_db
        specs = [RadioSpec.model_validate_json(order.spec_json) for order in setup.radios]
        serves = any(order.radio == m.SERVER_RADIO for order in setup.radios)
        learns = not serves and setup.payload == "gradients"
        rail = stage_rail(RunConfig(experiment, bench, setup.dimension)) if serves else None
        if grants := self._grants:
            reads = learns and not (self._data_folder or experiment.learning.client)
            foreign_data = experiment.data if reads else None
            grants.require(foreign_data, specs, bench.stage if rail else None)
            if setup.overlay:
                own = grants.channel(experiment.channel)
                experiment = experiment.model_copy(update={"channel": own})
        own_reader = experiment.data.references() or experiment.learning.client
        private = bool(self._data_folder or (grants and own_reader))
        self._withholds = learns and private and not (grants and grants.gradients)
        experiment = experiment.model_copy(update={"data": self._own(experiment.data)})
        folder = Path(setup.folder) if setup.folder and not grants else None
        config = RunConfig(
            experiment, bench, setup.dimension, setup.payload, folder=folder, foreign=bool(grants)
        )
        # Loading a task takes seconds, in which radios that were already open would stream.
        workload = None if serves else _workload(config, setup.radios)
        states = {}
        for order, spec in zip(setup.radios, specs, strict=True):
            radio = self._radios[order.radio] = self._open(config, order, spec, setup.overlay)
            settings = settings_for(spec, config, radio.capabilities)
            states[order.radio] = self._configure(order.radio, settings)
        if workload is None:
            self._role = Receiver(config, self._radios[m.SERVER_RADIO], setup.overlay)
            if rail:
                if not bench.stage.simulated:
                    self._opened.enter_context(locked(bench.stage.port or bench.stage.driver))
                stage = open_stage(bench.stage, rail, experiment.seed)
                self._opened.callback(stage.close)
                self._mover = Mover(stage, bench.stage.simulated, self._scenes)
        else:
            devices = {order.radio: order.devices for order in setup.radios}
            self._role = Transmitter(config, workload, self._radios, devices)
        return m.Ready(states)

    def _open(
        self, config: RunConfig, order: m.RadioOrder, spec: RadioSpec, overlaid: bool
    ) -> Radio:
        if not spec.simulated:
            self._opened.enter_context(locked(spec.address))
        bare = self._opened.enter_context(closing(open_radio(spec, config.bench)))
        if spec.simulated and order.radio == m.SERVER_RADIO:
            self._scenes.append(cast(Scene, bare))
        radio = self._corrected[order.radio] = CorrectedRadio(bare)
        if not overlaid:
            return radio
        overlay: Overlay = plugins.load("overlays", "overlay")(radio, config, order.devices)
        self._overlays[order.radio] = overlay
        self._scenes.append(overlay)
        return overlay


def _workload(config: RunConfig, radios: list[m.RadioOrder]) -> Workload:
    if config.payload == "given":
        return GivenVectors([device for order in radios for device in order.devices])
    return workload_for(config)
