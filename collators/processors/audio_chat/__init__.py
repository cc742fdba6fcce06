"""Chats with audio in them, for a model that hears its prompt through placeholders."""
