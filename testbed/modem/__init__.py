"""Waveforms and estimators: pure signal processing, with no radio and no socket."""
