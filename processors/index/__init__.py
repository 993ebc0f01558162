"""The SQL index: what Kafka holds, laid out for queries. It can be deleted, and is rebuilt."""
