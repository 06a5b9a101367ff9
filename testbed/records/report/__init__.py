"""One page about any runs and sweeps. It only reads their folders, so they may be running."""
