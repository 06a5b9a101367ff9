"""The devices' and the server's side of the air: transmitter, receiver and mover."""
