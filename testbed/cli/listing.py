"""``testbed list``."""


def list_names() -> None:
    """Name the experiments, benches, schemes, backends, drivers and stages that are installed."""
    from testbed.core import plugins
    from testbed.experiment.catalog import builtin_experiments, example_benches

    print(f"experiments: {', '.join(builtin_experiments())}")
    groups: tuple[plugins.Group, ...] = ("benches", "schemes", "backends", "drivers", "stages")
    for group in groups:
        print(f"{group}: {', '.join(plugins.names(group))}")
    print(f"example benches, for `testbed init --bench`: {', '.join(example_benches())}")
