"""Streaming directly through pyadi-iio, with a thread for each direction."""

import threading
from typing import Any

from .pluto_streams import Incoming, Outgoing


class Pump:
    def __init__(self, sdr: Any, stream: Outgoing | Incoming) -> None:
        self._sdr, self._stream = sdr, stream
        self._stopping = threading.Event()
        if isinstance(stream, Incoming):
            sdr.rx_buffer_size = stream.block
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def halt(self) -> None:
        self._stopping.set()
        self._thread.join()
        if isinstance(self._stream, Outgoing):
            self._sdr.tx_destroy_buffer()
        else:
            self._sdr.rx_destroy_buffer()

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._transfer()
        except Exception as error:
            self._stream.fail(error.with_traceback(None))

    def _transfer(self) -> None:
        if isinstance(self._stream, Outgoing):
            in_phase, quadrature = self._stream.take()
            self._sdr.tx(in_phase + 1j * quadrature)
        else:
            samples = self._sdr.rx()
            self._stream.put(samples.real, samples.imag)
