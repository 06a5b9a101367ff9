"""A hardware-in-the-loop controller for over-the-air federated learning.

Only the names in ``__all__`` are public; the modules beneath are internal.
"""

from importlib.metadata import version

__version__ = version("ota-testbed")
__all__ = ["__version__"]
