"""Readers of users' files. They never unpickle, never write, and check sizes before taking memory."""
