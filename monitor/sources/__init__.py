"""Where payloads come from: Kafka, HTTP bodies and files."""
