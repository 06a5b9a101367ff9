#!/bin/sh
# Pluto at $address, on the bench "$bench".
# Run this on the Pluto (ssh root@ITS_ADDRESS sh < fw_setenv.sh), then reboot the Pluto.
# A name without a value removes that setting.
set -e

# The external reference needs a Rev C or later with firmware 0.32 or later, and 40 MHz on CLK_IN
# from before every boot. To undo it, write these files again with clock = "free".
fw_setenv refclk_source $refclk_source
fw_setenv ad936x_ext_refclk_override $refclk_override
fw_setenv xo_correction $xo_correction

# Outside 325 to 3800 MHz the transceiver must be driven as an AD9364, beyond its specification.
if $wide_tuning; then
    fw_setenv attr_name compatible
    fw_setenv attr_val ad9364
    fw_setenv compatible ad9364
fi
