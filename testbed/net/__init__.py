"""The control plane: messages, the hub, keys and leases. No signal processing."""
