from testbed.core.config.fields import Section


class AntennaArray(Section):
    pass
