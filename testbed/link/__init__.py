"""The controller's side of the air: ranging, sounding, tracking and shots."""
