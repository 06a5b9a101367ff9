"""The experiment's channel: opened by name, held to its protocol, and summed up for schemes."""
