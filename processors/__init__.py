"""The things that run on the streams."""
