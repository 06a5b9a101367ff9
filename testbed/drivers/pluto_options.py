"""What a bench may say about a Pluto: its address and the driver's options."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.config.fields import AnyCase, Number, Section, Whole, setting
from testbed.core.config.reading import validate
from testbed.core.errors import InputError
from testbed.drivers.pluto_address import SERIAL_PATTERN, network_address, over_usb, serial_in

MOST_BUFFERS = 64
_FEWEST_FOUND_BUFFERS = 3
_SHORTEST_BUFFER_S = 0.002


class PlutoOptions(Section):
    serial: str | None = setting(
        None,
        "The radio is refused unless this is its serial number.",
        pattern=f"^{SERIAL_PATTERN}$",
    )
    streaming: Annotated[Literal["gr-iio", "pyadi"], AnyCase] | None = setting(
        None, "How samples travel; by default 'gr-iio' for ip: addresses and 'pyadi' over USB."
    )
    python: str | None = setting(None, "GNU Radio's interpreter, for gr-iio; found if not given.")
    directions: Annotated[Literal["both", "tx", "rx"], AnyCase] = setting(
        "both", "Streaming only 'tx' or 'rx' halves the load on USB and the computer."
    )
    buffer_s: Number | None = setting(
        None,
        "A buffer's length, rounded down to 1,024 samples; found if not given.",
        ge=_SHORTEST_BUFFER_S,
        le=0.5,
    )
    kernel_buffers: Whole | None = setting(
        None,
        "Buffers queued in the radio; the computer may pause for all but one. Found if not given.",
        ge=2,
        le=MOST_BUFFERS,
    )
    lead_s: Number | None = setting(
        None,
        "From now to a shot: the queues, and the control plane's round trip. Found if not given.",
        gt=0,
        le=60,
    )
    timeout_s: Number = setting(5.0, "How long the radio may stay silent.", ge=0.5, le=600)
    xo_correction_hz: Whole | None = setting(
        None, "The crystal's true frequency, on a free clock.", ge=39_992_000, le=40_008_000
    )

    @property
    def streamed(self) -> tuple[str, ...]:
        return ("tx", "rx") if self.directions == "both" else (self.directions,)

    @model_validator(mode="after")
    def _lead_covers_the_queues(self) -> Self:
        # A shot is planned from the server's receive count, which is up to a buffer behind.
        buffers = self.kernel_buffers or _FEWEST_FOUND_BUFFERS
        shortest_s = round((buffers + 2) * (self.buffer_s or _SHORTEST_BUFFER_S), 9)
        if self.lead_s and self.lead_s < shortest_s:
            raise ValueError(
                f"lead_s must be at least (kernel_buffers + 2) x buffer_s = {shortest_s:g}"
            )
        return self


def read_options(spec: RadioSpec, bench: Bench) -> PlutoOptions:
    """With what the address implies. Refuses any that libiio would look for, not connect to."""
    name = f"Pluto {spec.address!r:.60}"
    options = validate(PlutoOptions, spec.options, lambda _location: f"{name}, options")
    usb = over_usb(spec.address)
    if not usb and network_address(spec.address) is None:
        raise InputError(
            f"{name}: write the address as serial=SERIAL, ip:A.B.C.D, ip:A.B.C.D:PORT or "
            "usb:BUS.DEVICE.INTERFACE; names and empty addresses make libiio search for radios"
        )
    if usb and options.streaming == "gr-iio":
        raise InputError(
            f"{name}: gr-iio opens a second connection, which USB does not allow; "
            "give the radio's ip: address, or leave options.streaming out"
        )
    serial = serial_in(spec.address) or options.serial
    if serial and options.serial and serial.lower() != options.serial.lower():
        raise InputError(f"{name}: options.serial names another radio; remove one of the two")
    if options.xo_correction_hz and bench.clock == "shared":
        raise InputError(
            f"{name}: options.xo_correction_hz would pull this radio off the shared reference; "
            "remove it, or set clock = 'free'"
        )
    streaming = options.streaming or ("pyadi" if usb else "gr-iio")
    return options.model_copy(update={"serial": serial, "streaming": streaming})
