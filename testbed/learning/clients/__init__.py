"""Clients in the style of Flower: the model, the data and the training are all theirs."""
