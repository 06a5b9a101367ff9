"""The fields of a line of ``rounds.jsonl`` that plots and reports read. All but one may lack."""

import msgspec


class RoundLine(msgspec.Struct):
    round: int
    loss: float | None = None
    accuracy: float | None = None
    loss_ci95: tuple[float, float] | None = None
    accuracy_ci95: tuple[float, float] | None = None
    metrics: dict[str, float | None] | None = None
    metrics_ci95: dict[str, tuple[float, float] | None] | None = None
    airtime_s: float | None = None
    elapsed_s: float | None = None
    wall_s: float | None = None
    aggregation_error: float | None = None
    bias_error: float | None = None
    noise_error: float | None = None
    misalignment_error: float | None = None
    aggregation_nmse_db: float | None = None
    channel_nmse_db: float | None = None
    weights: list[float] | None = None
    sample_counts: list[float] | None = None
    positions_m: list[float] | None = None
    absent: list[int] | None = None
    events: list[str] | None = None
    repeats: list[str] | None = None
