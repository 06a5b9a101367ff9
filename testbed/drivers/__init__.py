"""Drivers for physical radios. Vendor libraries load only in their child processes."""
