"""``testbed channels``."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json
from testbed.core.errors import InputError


def channels(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, finished or not.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .npz or .mat file.")],
    first: Annotated[int, typer.Option(min=1, help="The first round to write.")] = 1,
    last: Annotated[int | None, typer.Option(min=1, help="The last round to write.")] = None,
    as_json: Json = False,
) -> None:
    """Write the channels that a run sounded, to replay them with channel.fading = 'measured'.

    RUN is a run's folder. If that run was resumed with other subcarriers, its earlier log is
    soundings-to-round-N.bin there, and you can give that file as RUN.
    """
    from testbed.records.run_folder import write_whole
    from testbed.records.soundings import SoundingLog

    if (suffix := out.suffix.lower()) not in (".npz", ".mat"):
        raise InputError(f"--out {out}: the name must end in .npz or .mat")
    if last and last < first:
        raise InputError(f"--last {last} is before --first {first}; swap them")
    if out.exists():
        raise InputError(f"{out} is there already; give --out a new name")
    stored, rounds = SoundingLog(run).channels(first, last)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, stored.encoded(matlab=suffix == ".mat"))
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; choose another --out") from error
    snapshots, devices, subcarriers = stored.h.shape
    if as_json:
        sizes = {"snapshots": snapshots, "devices": devices, "subcarriers": subcarriers}
        print_json({"file": str(out), "rounds": [rounds[0], rounds[-1]]} | sizes)
        return
    detail = "flat" if subcarriers == 1 else f"on {subcarriers} subcarriers"
    print(f"{out}: {snapshots} snapshots of {devices} devices, {detail}, ", end="")
    print(f"from rounds {rounds[0]} to {rounds[-1]}")
