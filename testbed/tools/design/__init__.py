"""The design commands: pre-scalers and arrays, from files."""
