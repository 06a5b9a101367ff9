"""What the air does, for the simulator, the ideal bench and the overlay."""
