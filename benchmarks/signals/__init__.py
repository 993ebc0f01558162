"""What metrics and tracing cost the job table."""
