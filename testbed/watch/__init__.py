"""The live page of a run. It only reads the run's folder."""
