"""Runs jobs on paid services: at most one submit each, and every cancel pursued."""
