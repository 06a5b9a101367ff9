"""The built-in simulated benches, as the tables that a bench file would hold."""

IDEAL = {"name": "ideal", "backend": "ideal"}
SIM = {"name": "sim", "backend": "sim"}
SIM_PLUTO = {"name": "sim-pluto", "backend": "sim", "timing": "ranged", "clock": "free"}
EMULATED_USRP = {"name": "emulated-usrp", "backend": "emulated-usrp"}
EMULATED_PLUTO = {
    "name": "emulated-pluto",
    "backend": "emulated-pluto",
    "timing": "ranged",
    "emulation": {"slowdown": 2.0},
}
