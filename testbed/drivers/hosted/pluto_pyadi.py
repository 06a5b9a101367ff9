"""Streaming directly through pyadi-iio, with a thread for each direction."""

import threading
from collections.abc import Callable
from typing import Any

from .pluto_streams import Incoming, Outgoing, Stream


class Pumps:
    def __init__(self, sdr: Any, outgoing: Outgoing | None, incoming: Incoming | None) -> None:
        self._sdr = sdr
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        if outgoing:
            self._pump(outgoing, lambda: self._push(outgoing))
        if incoming:
            sdr.rx_buffer_size = incoming.block
            self._pump(incoming, lambda: self._pull(incoming))

    def halt(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self._sdr.tx_destroy_buffer()
        self._sdr.rx_destroy_buffer()

    def _push(self, outgoing: Outgoing) -> None:
        in_phase, quadrature = outgoing.take()
        self._sdr.tx(in_phase + 1j * quadrature)

    def _pull(self, incoming: Incoming) -> None:
        samples = self._sdr.rx()
        incoming.put(samples.real, samples.imag)

    def _pump(self, stream: Stream, transfer: Callable[[], None]) -> None:
        def run() -> None:
            try:
                while not self._stopping.is_set():
                    transfer()
            except Exception as error:
                stream.fail(error.with_traceback(None))

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()
