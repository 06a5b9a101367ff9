#!/bin/sh
# Gives the Ethernet port that leads to the USRP at $addr an address, until the next boot.
# Use a port with nothing else on it. A 10 Gb/s link to an X310 wants an MTU of 9000.
set -eu
port="$${1:?usage: sudo sh network.sh PORT [MTU]}"
ip link set dev "$$port" mtu "$${2:-1500}" up
ip address replace $host_address dev "$$port"
