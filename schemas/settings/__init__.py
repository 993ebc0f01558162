"""The configuration file, one module per table."""
