"""Flowgraphs, example benches and settings templates, all read by the product."""
