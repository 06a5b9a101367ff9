"""An experiment's options, set against the scheme that it ends up with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from testbed.core.config.experiment import Experiment
from testbed.core.config.references import is_reference
from testbed.plugins.options import OPTION_TABLES, Options, Origin


def with_options(
    experiment: Experiment, earlier: str, changes: Mapping[str, Any], origin: Origin
) -> Experiment:
    """``earlier`` is the scheme of the file or object over which the ``changes`` were laid.

    That file's options go with its scheme, if that is replaced. A built-in scheme's defaults are
    spelt out, so that a stored run keeps them; a user's own are in code that has a checksum.
    """
    scheme, tables = experiment.scheme, {}
    origins = dict(experiment.given.origins)
    for table in OPTION_TABLES:
        given = dict(getattr(experiment, table))
        for name in given.keys() - changes.get(table, {}).keys() if scheme != earlier else ():
            if Options.of(earlier, table).takes(name):
                del given[name]
                origins.pop(f"{table}.{name}", None)
        if given or not is_reference(scheme):
            options = Options.of(scheme, table)
            checked = options.checked(given, origin)
            if getattr(options.make, "__module__", "").startswith("testbed."):
                given = options.defaults | given | checked
        tables[table] = dict(sorted(given.items()))
    experiment = experiment.model_copy(update=tables)
    experiment.note(replace(experiment.given, origins=origins))
    return experiment
