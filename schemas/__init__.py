"""The contracts: events, the job, policies, capabilities and settings. No I/O."""
