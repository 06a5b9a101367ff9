"""``testbed list``."""

from testbed.cli.json_output import print_json
from testbed.cli.options import Json


def list_names(as_json: Json = False) -> None:
    """Name the installed experiments, benches, tasks, schemes, channels and drivers."""
    from testbed import plugins
    from testbed.settings.catalog import builtin_experiments, example_benches

    groups: tuple[plugins.Group, ...] = (
        "benches",
        "tasks",
        "schemes",
        "channels",
        "backends",
        "drivers",
        "stages",
    )
    names = {"experiments": list(builtin_experiments())}
    names |= {group: plugins.names(group) for group in groups}
    if as_json:
        print_json(names | {"example_benches": list(example_benches())})
        return
    for group, members in names.items():
        print(f"{group}: {', '.join(members)}")
    print(f"example benches, for `testbed init --bench`: {', '.join(example_benches())}")
