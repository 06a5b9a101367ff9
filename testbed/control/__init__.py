"""The control plane on ZeroMQ: messages, the controller's hub, and the nodes."""
