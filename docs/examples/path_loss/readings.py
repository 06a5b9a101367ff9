"""Made-up readings of path loss. Each sensor has its own distances and its own number of them."""

import numpy as np

SENSORS = {"attic": 40, "cellar": 90, "hall": 400, "lab": 250, "roof": 20, "yard": 160}


def read(split: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(["train", "test"].index(split))
    sensors = np.repeat(list(SENSORS), list(SENSORS.values()))
    reach = np.repeat(np.linspace(-1, 1, len(SENSORS)), list(SENSORS.values()))
    log_distance = reach + 0.6 * rng.normal(size=len(sensors))
    walls, height = rng.poisson(1.5, len(sensors)) - 1.5, rng.normal(size=len(sensors))
    shadowing_db = 3 * rng.normal(size=len(sensors))
    loss_db = 9 * log_distance + 4 * walls - 1.5 * height + shadowing_db
    # In units of 10 dB from the site's mean, since inputs and targets near 1 suit a gradient step.
    return np.column_stack([log_distance, walls, height]), loss_db / 10, sensors
