"""Delivers the outboxes' notices to Alertmanager, Slack and webhooks."""
