"""Turns Avro, Protobuf and other framed records into JSON, ahead of the one decoder."""
