"""A package, so that its modules share one stack and one browser, which end with it."""
