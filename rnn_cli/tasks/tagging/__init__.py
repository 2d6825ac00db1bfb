"""Spans in a text, such as entities and slots, and with them any intent."""
