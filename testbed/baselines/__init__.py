"""The field's standard schemes. Each is written as a user would, on the public protocols alone."""
