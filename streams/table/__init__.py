"""Runs a table on Kafka's transactions: rows, emissions and input positions commit together.

Subclass `logic.Table`, and give it to `runner.Runner`.
"""
