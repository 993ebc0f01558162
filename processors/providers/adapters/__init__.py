"""The built-in adapters. Every role loads those configured, so they import little."""
