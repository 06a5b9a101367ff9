"""The field's standard schemes. Each is written as a user would, on the public protocols alone."""

BASELINES = (
    *("truncated-inversion", "power-control", "cotaf", "one-bit", "sparse", "majority-vote"),
    *("orthogonal", "digital"),
)
