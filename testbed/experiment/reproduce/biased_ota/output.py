"""The figures, and their data as tables."""

from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from testbed.core.units import db
from testbed.experiment.reproduce.biased_ota.comparison import AVERAGES, SCHEMES, Comparison, Curve
from testbed.experiment.reproduce.biased_ota.on_sim import SimRun, final_mean
from testbed.experiment.reproduce.biased_ota.theorem import BoundCheck
from testbed.records.figures import save_figure
from testbed.records.tables import write_csv
from testbed.schemes.bound import BoundTerms

_COLOURS = {name: f"C{index}" for index, name in enumerate(SCHEMES)}


def write_figure_2(out: Path, result: Comparison) -> None:
    suffix, round_ms = f"{result.reference_loss_db:g}db", 1000 * result.round_airtime_s
    figure, (loss, accuracy, shares) = _panels(3, _title(result))
    order = np.argsort(result.path_gains)
    places, width = np.arange(len(order)), 0.85 / len(SCHEMES)
    for index, (name, outcome) in enumerate(result.outcomes.items()):
        _band(loss, outcome.losses["mean"], round_ms, name, f"{name}, step {outcome.step_size:.2g}")
        _band(accuracy, outcome.accuracy, round_ms, name)
        offset = (index + 0.5 - len(SCHEMES) / 2) * width
        shares.bar(places + offset, outcome.participation[order], width, color=_COLOURS[name])
    loss.axhline(result.optimal_loss, color="black", ls=":", lw=1, label="minimiser")
    _log_scale(loss)
    loss.set(xlabel="airtime (ms)", ylabel="global loss, with 95% intervals")
    accuracy.set(xlabel="airtime (ms)", ylabel="accuracy over the minimiser's", ylim=(0, 1.05))
    shares.set(xlabel="device, from weakest to strongest", ylabel="participation")
    shares.set_xticks(places[:: -(-len(order) // 12)], order[:: -(-len(order) // 12)])
    _finish(figure, out, f"comparison-{suffix}")

    outcomes, header = (
        result.outcomes.items(),
        ("scheme", "round", "airtime_s", "mean", "half_width_95"),
    )
    write_csv(
        out / f"loss-{suffix}.csv",
        (*header, "median"),
        (
            (name, index, index * result.round_airtime_s, *values)
            for name, outcome in outcomes
            for index, *values in zip(
                *astuple(outcome.losses["mean"]), outcome.losses["median"].average, strict=True
            )
        ),
    )
    write_csv(
        out / f"accuracy-{suffix}.csv",
        header,
        (
            (name, index, index * result.round_airtime_s, *values)
            for name, outcome in outcomes
            for index, *values in zip(*astuple(outcome.accuracy), strict=True)
        ),
    )
    write_csv(
        out / f"participation-{suffix}.csv",
        ("scheme", "device", "path_gain_db", "participation"),
        (
            (name, device, db(gain), outcome.participation[device])
            for name, outcome in result.outcomes.items()
            for device, gain in enumerate(result.path_gains)
        ),
    )


def write_deployments(out: Path, budgets: Sequence[Sequence[Comparison]]) -> None:
    figure, panels = _panels(
        len(budgets), "Final loss in each deployment, as the median of the trials"
    )
    for axes, results in zip(panels, budgets, strict=True):
        for index, name in enumerate(SCHEMES):
            excess = [r.outcomes[name].losses["median"].final / r.optimal_loss - 1 for r in results]
            places = np.arange(len(results)) + 0.08 * (index - len(SCHEMES) / 2)
            axes.semilogy(places, excess, "o", color=_COLOURS[name], label=name)
        axes.set_xticks(range(len(results)), [str(result.seed) for result in results])
        axes.set(xlabel="seed", ylabel="relative excess over the least loss")
        axes.set_title(f"{results[0].reference_loss_db:g} dB at 1 m")
    _finish(figure, out, "deployments")

    cases = [(r, *pair) for results in budgets for r in results for pair in r.outcomes.items()]
    rows = [_finals(result, name) for result, name, _ in cases]
    write_csv(out / "deployments.csv", list(rows[0]), (list(row.values()) for row in rows))
    write_csv(
        out / "step-sizes.csv",
        ("reference_loss_db", "seed", "scheme", "step_size", "final_loss", "chosen"),
        (
            (r.reference_loss_db, r.seed, name, step, loss, step == outcome.step_size)
            for r, name, outcome in cases
            for step, loss in zip(r.step_sizes, outcome.searched_losses, strict=True)
        ),
    )


def write_bounds(out: Path, budgets: dict[float, dict[str, BoundCheck]]) -> None:
    figure, panels = _panels(len(budgets), "Theorem 1's bound (dashed) and the measured error")
    rows = []
    for axes, (loss_db, checks) in zip(panels, budgets.items(), strict=True):
        for name, check in checks.items():
            axes.semilogy(check.rounds, check.error, label=name, **_style(name))
            axes.semilogy(check.rounds, check.bound, ls="--", **_style(name))
            constants = (check.step_size, check.true_model_bias, *astuple(check.terms)[:-1])
            columns = check.rounds, check.error, check.bound, check.initialization_error
            rows += [(loss_db, name, *row, *constants) for row in zip(*columns, strict=True)]
        axes.set(xlabel="round", ylabel="rms distance to the minimiser")
        axes.set_title(f"{loss_db:g} dB at 1 m, step {check.step_size:.2g}")
    _finish(figure, out, "bound")
    header = ("reference_loss_db", "scheme", "round", "error", "bound", "initialization_error")
    terms = [field.name for field in fields(BoundTerms)][:-1]
    write_csv(out / "bound.csv", (*header, "step_size", "true_model_bias", *terms), rows)


def write_sim(out: Path, runs: dict[str, SimRun], ideal: Comparison) -> None:
    title = f"{_title(ideal)}: one trial on sim, and with the same fades on ideal (dotted)"
    figure, (by_round, by_airtime) = _panels(2, title)
    rows, finals = [], []
    for name, run in runs.items():
        rounds = np.arange(len(run.losses))
        exact = ideal.outcomes[name].first_trial_losses[rounds]
        exact_s = rounds * ideal.round_airtime_s
        style = _style(name)
        by_round.plot(rounds, run.losses, label=name, **style)
        by_round.plot(rounds, exact, ls=":", **style)
        by_airtime.plot(1000 * run.airtime_s, run.losses, **style)
        by_airtime.plot(1000 * exact_s, exact, ls=":", **style)
        columns = rounds, run.airtime_s, run.losses, exact_s, exact
        rows += [(name, *row) for row in zip(*columns, strict=True)]
        round_s = run.airtime_s[-1] / rounds[-1]
        finals.append((name, round_s, run.final_loss(), final_mean(exact), run.final_accuracy))
    for axes, label in ((by_round, "round"), (by_airtime, "airtime (ms), with pilots on sim")):
        _log_scale(axes)
        axes.set(xlabel=label, ylabel="global loss")
    _finish(figure, out, "sim")
    header = ("scheme", "round", "airtime_s", "loss", "ideal_airtime_s", "ideal_loss")
    write_csv(out / "sim.csv", header, rows)
    keys = ("round_airtime_s", "final_loss", "ideal_final_loss", "final_normalized_accuracy")
    write_csv(out / "sim-summary.csv", ("scheme", *keys), finals)


def _finals(result: Comparison, name: str) -> dict[str, Any]:
    outcome = result.outcomes[name]
    row = {
        "reference_loss_db": result.reference_loss_db,
        "seed": result.seed,
        "scheme": name,
        "step_size": outcome.step_size,
        "final_normalized_accuracy": outcome.accuracy.final,
        "accuracy_speedup": result.accuracy_speedup(name),
        "least_loss": result.optimal_loss,
    }
    for average in AVERAGES:
        row |= {
            f"final_{average}_loss": outcome.losses[average].final,
            f"{average}_loss_speedup": result.loss_speedup(name, average),
            f"{average}_airtime_share": result.airtime_share(name, average),
        }
    return row


def _style(name: str) -> dict[str, Any]:
    """zero-bias is drawn wide, as optimized often lies on top of it."""
    return {"color": _COLOURS[name], "lw": 2.6 if name == "zero-bias" else 1.2}


def _title(result: Comparison) -> str:
    return f"{result.reference_loss_db:g} dB of loss at 1 m, seed {result.seed}"


def _panels(count: int, title: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(2 + 3.6 * count, 4.4), layout="constrained")
    figure.suptitle(title)
    return figure, [figure.add_subplot(1, count, index + 1) for index in range(count)]


def _band(axes: Axes, curve: Curve, round_ms: float, name: str, label: str | None = None) -> None:
    assert curve.half_width is not None
    times_ms, colour = curve.rounds * round_ms, _COLOURS[name]
    axes.plot(times_ms, curve.average, label=label, **_style(name))
    low, high = curve.average - curve.half_width, curve.average + curve.half_width
    axes.fill_between(times_ms, low, high, color=colour, alpha=0.2, lw=0)


def _log_scale(axes: Axes) -> None:
    """Fitted to the lines, since an interval may reach below zero."""
    values = np.concatenate([np.asarray(line.get_ydata()) for line in axes.lines])
    axes.set(yscale="log", ylim=(0.9 * values.min(), 1.1 * values.max()))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _finish(figure: Figure, out: Path, name: str) -> None:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.set_axisbelow(True)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save_figure(figure, out, name)
