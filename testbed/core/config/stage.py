from testbed.core.config.fields import Section


class StageSpec(Section):
    pass
