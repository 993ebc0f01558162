"""The job table against Quix Streams, Kafka Streams and DBOS, and at scale."""
