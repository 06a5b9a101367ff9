# FluidNC: merge this into config.yaml, and add each motor's driver and limit_neg_pin.
# Remove the homing section of every axis that has no carriage.
report_inches: false
start:
  must_home: true
stepping:
  idle_ms: 255
axes:
