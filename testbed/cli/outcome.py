"""How ``run`` and ``resume`` end: with the results, or with the way to go on."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from testbed.cli.json_output import print_json
from testbed.core.errors import InputError, UserFacingError
from testbed.records.metrics import MOST_SHOWN, as_text, metric_names


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (UserFacingError, OSError, KeyboardInterrupt, SystemExit):
        if (folder / "checkpoint.safetensors").exists():
            again = f"testbed resume {shlex.quote(str(folder))}"
            print(f"The finished rounds are kept; go on with: {again}", file=sys.stderr)
        raise


def show_summary(summary: dict[str, Any], bench: str, folder: Path, as_json: bool) -> None:
    for warning in summary["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if as_json:
        print_json(summary | {"folder": str(folder)})
    else:
        trials = summary.get("trials")
        ending = (
            f"mean of {trials} trials" if trials else f"{summary['repeated_shots']} shots repeated"
        )
        names = "loss", *metric_names(summary)[:MOST_SHOWN]
        results = (
            f"{name.replace('_', ' ')} {_figure(summary, f'final_{name}')}" for name in names
        )
        print(
            f"{summary['rounds']} rounds: {', '.join(results)}, "
            f"airtime {summary['airtime_s']:.2f} s, {ending}"
        )
        if remarks := _remarks(summary):
            print(remarks)
        print(f"Bench: {bench}")
        print(f"Plot: {folder / 'plot.png'}")
    if failed := summary.get("thresholds_failed"):
        print(f"error: {'; '.join(failed)}", file=sys.stderr)
        raise typer.Exit(1)


def _remarks(summary: dict[str, Any]) -> str:
    data, parts = summary["data"], []
    if "sample_counts" in data:
        whole = f" of {available:,}" if (available := data["train_images_available"]) else ""
        parts.append(f"trained on {data['train_images']:,}{whole} samples")
    if share := summary.get("clipped_share"):
        parts.append(f"{share:.1%} of the gradients clipped to {summary['gradient_bound']:g}")
    if modelled_s := summary.get("modelled_airtime_s"):
        parts.append(f"{modelled_s:.2f} s of the airtime is a code that was modelled and not sent")
    if travel_s := summary.get("travel_s"):
        parts.append(f"the stage travelled for {travel_s:.1f} s")
    return "; ".join(parts).capitalize()


def _figure(summary: dict[str, Any], key: str) -> str:
    if summary[key] is None:
        return "unknown"
    interval = summary.get(f"{key}_ci95")
    spread = f" (95%: {' to '.join(map(as_text, interval))})" if interval else ""
    return as_text(summary[key]) + spread
