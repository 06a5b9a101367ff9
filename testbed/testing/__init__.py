"""Contract suites for your own drivers and schemes. They need pytest."""
