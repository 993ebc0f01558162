"""The life of a job: the pure rules, and the table that runs them on Kafka."""
