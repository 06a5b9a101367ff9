"""The transceiver's attributes, by their file names in sysfs and debugfs."""

from typing import Literal

Direction = Literal["tx", "rx"]

_LO = {"rx": "out_altvoltage0_RX_LO", "tx": "out_altvoltage1_TX_LO"}

LO = {direction: f"{prefix}_frequency" for direction, prefix in _LO.items()}
POWERDOWN = {direction: f"{prefix}_powerdown" for direction, prefix in _LO.items()}
EXTERNAL_LO = {direction: f"{prefix}_external" for direction, prefix in _LO.items()}
GAIN = {"rx": "in_voltage0_hardwaregain", "tx": "out_voltage0_hardwaregain"}
SECOND_TX_GAIN = "out_voltage1_hardwaregain"
BANDWIDTH = {"rx": "in_voltage_rf_bandwidth", "tx": "out_voltage_rf_bandwidth"}
PORT = {"rx": "in_voltage0_rf_port_select", "tx": "out_voltage0_rf_port_select"}
PORT_LOCK = {direction: f"adi,{direction}-rf-port-input-select-lock-enable" for direction in _LO}
GAIN_MODE = "in_voltage0_gain_control_mode"
RATE = "in_voltage_sampling_frequency"
RATE_GOVERNOR = "trx_rate_governor"
FIR = "filter_fir_config"
FIR_ENABLED = "in_out_voltage_filter_fir_en"
QUADRATURE_TRACKING = "in_voltage_quadrature_tracking_en"
RF_DC_TRACKING = "in_voltage_rf_dc_offset_tracking_en"
BB_DC_TRACKING = "in_voltage_bb_dc_offset_tracking_en"
XO_CORRECTION = "xo_correction"
ENSM_MODE = "ensm_mode"
CALIBRATION_MODE = "calib_mode"
LOOPBACK = "loopback"
TEST_PATTERNS = ("bist_prbs", "bist_tone")
