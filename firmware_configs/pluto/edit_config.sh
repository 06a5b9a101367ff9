#!/bin/sh
# Pluto at $address, on the bench "$bench".
# For a Pluto that ssh cannot reach yet. Run this on your computer, on the file in the Pluto's USB
# drive (sh edit_config.sh /media/YOU/PlutoSDR/config.txt), then eject the drive and reboot the
# Pluto. Or give the lines below these values by hand.
# Never copy another config.txt over it: the Pluto forgets each setting that the file omits.
set -e
config=$${1:?give the path of config.txt on the drive of the Pluto}
if ! grep -q '^ipaddr_host *=' "$$config"; then
    echo "$$config is not a Pluto's config.txt; give the one on its USB drive" >&2
    exit 1
fi

set_line() {
    edited=$$(sed "s/^$$1 *=[^[:cntrl:]]*/$$1 = $$2/" "$$config")
    printf '%s\n' "$$edited" > "$$config"
}

$edits
