"""The job table against Quix Streams, Kafka Streams and Temporal, and at scale."""
