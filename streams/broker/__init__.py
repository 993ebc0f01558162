"""Apache Kafka on this machine: for trying onetake, for one small site, and for the tests."""
