#!/bin/sh
# Pluto at $address, on the bench "$bench".
# Run this on the Pluto (ssh root@ITS_PRESENT_ADDRESS sh < fw_setenv.sh), then reboot the Pluto.
# A new one is at 192.168.2.1, so plug new ones in one at a time. Other stored settings are kept.
set -e
serial=$serial
shared_clock=$shared_clock
wide_tuning=$wide_tuning

stored() { fw_printenv -n "$$1" 2> /dev/null || true; }
refuse() { echo "$$1" >&2; exit 1; }
# A name without a value removes that setting.
move() { fw_setenv "$$2" "$$(stored "$$1")"; fw_setenv "$$1"; }

if [ -n "$$serial" ] && [ "$$(cat /etc/serial | tr A-Z a-z)" != "$$serial" ]; then
    refuse "this is another Pluto than $$serial; run the script that was written for it"
fi

# The external reference needs firmware 0.32 or later, and 40 MHz on CLK_IN from before every boot.
# What is stored about the crystal is put aside. These files for clock = "free" bring it back.
if $$shared_clock; then
    case "$$(cat /sys/firmware/devicetree/base/model)" in
        *Rev.[AB]*) refuse "a Rev A or B has no input for a reference; set clock = 'free'" ;;
    esac
    if [ "$$(stored refclk_source)" != external ]; then
        move xo_correction crystal_xo_correction
        move ad936x_ext_refclk_override crystal_refclk_override
    fi
    fw_setenv refclk_source external
    fw_setenv ad936x_ext_refclk_override "<$reference_hz>"
    fw_setenv xo_correction
elif [ "$$(stored refclk_source)" = external ]; then
    fw_setenv refclk_source internal
    move crystal_xo_correction xo_correction
    move crystal_refclk_override ad936x_ext_refclk_override
fi

# Outside 325 to 3800 MHz the transceiver must be driven as an AD9364, beyond its specification.
# One that is driven as an AD9361 tunes as widely already.
if $$wide_tuning && [ "$$(stored attr_val)" != ad9361 ]; then
    fw_setenv attr_name compatible
    fw_setenv attr_val ad9364
    fw_setenv compatible ad9364
fi

$settings
