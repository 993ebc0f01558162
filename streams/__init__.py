"""Kafka, and nothing about video."""
