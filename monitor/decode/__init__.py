"""From payload bytes to blocks of fixed-width events."""
