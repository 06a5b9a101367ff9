"""Child processes: starting and ending them, and noticing when one freezes."""
