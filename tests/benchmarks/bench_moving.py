"""What moving gains on ``sim``, from a scan under drift, against what true channels give."""

import numpy as np

from tests.antenna.moving import errors_db

DRAWS = 16
ROUNDS = 4


def test_moving_by_a_scan_keeps_80_per_cent_of_the_gain_of_true_channels():
    table = []
    print("\nseed  sim fixed  sim moved  ideal fixed  ideal moved  (aggregation error, dB)")
    for seed in range(DRAWS):
        table.append([errors_db(on, ROUNDS, f"seed={seed}") for on in ("sim", "ideal")])
        print(f"{seed:4}", *(f"{error:10.2f}" for error in np.ravel(table[-1])), flush=True)
    means = np.mean(table, axis=0)
    fitted, true = means[:, 0] - means[:, 1]
    print("mean", *(f"{error:10.2f}" for error in means.ravel()))
    print(f"Moving gains {fitted:.2f} dB of {true:.2f} dB: {fitted / true:.0%}")
    assert true > 0 and fitted >= 0.8 * true
