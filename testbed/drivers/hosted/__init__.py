"""Programs that run in a vendor library's own interpreter, as the top-level package ``hosted``.

That interpreter has NumPy (perhaps 1.x) and pyzmq, but not the testbed. So these modules import
each other relatively, and nothing else of ours.
"""
