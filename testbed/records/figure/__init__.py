"""A paper's figure from a sweep: one result against one setting, with its numbers."""
