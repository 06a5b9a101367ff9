from testbed.core.config.fields import Section


class CalibrationUse(Section):
    pass
