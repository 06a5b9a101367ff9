"""The built-in simulated benches, as the tables that a bench file would hold."""

_PLUTO_OSCILLATOR = {"oscillator_ppm": 25.0, "warm_up_ppm": 2.0, "frequency_wander_ppb": 2.0}
_TCXO = _PLUTO_OSCILLATOR | {"oscillator_ppm": 2.0}
# Emulators run in real time on the user's own cores, which may be busy.
_PATIENT = {"max_repeats": 15}

IDEAL = {"name": "ideal", "backend": "ideal"}
SIM = {"name": "sim", "backend": "sim"}
SIM_PLUTO = {
    "name": "sim-pluto",
    "backend": "sim",
    "timing": "ranged",
    "clock": "free",
    "simulation": _PLUTO_OSCILLATOR | {"loop_latency_s": 0.03},
}
SIM_USRP_FREE = {
    "name": "sim-usrp-free",
    "backend": "sim",
    "clock": "free",
    "simulation": _TCXO | {"profile": "b210", "pps": False, "loop_latency_s": 0.02},
}
EMULATED_USRP = {
    "name": "emulated-usrp",
    "backend": "emulated-usrp",
    "simulation": {"converter_bits": 14},
    "modem": _PATIENT,
}
EMULATED_USRP_FREE = EMULATED_USRP | {
    "name": "emulated-usrp-free",
    "clock": "free",
    "simulation": _TCXO | {"converter_bits": 14},
}
EMULATED_B210 = {
    "name": "emulated-b210",
    "backend": "emulated-usrp",
    "simulation": {"profile": "b210"},
    "modem": _PATIENT,
}
EMULATED_B200MINI = EMULATED_B210 | {
    "name": "emulated-b200mini",
    "clock": "free",
    "simulation": {"profile": "b200mini", "frequency_wander_ppb": 1.0},
}
EMULATED_PLUTO = {
    "name": "emulated-pluto",
    "backend": "emulated-pluto",
    "timing": "ranged",
    "simulation": _PLUTO_OSCILLATOR,
    "modem": _PATIENT,
    "emulation": {"slowdown": 2.0},
}
