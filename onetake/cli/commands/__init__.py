"""Each module here has a `commands` app, whose commands join the command line."""
