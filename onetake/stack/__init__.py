"""The local stack: Kafka and every role on this machine, kept running by one supervisor."""
