"""The simulated world: a medium, radios on it, and the ideal bench. It alone knows the truth."""
