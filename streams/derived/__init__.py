"""The Faust base app, on which everything derived from the log runs."""
