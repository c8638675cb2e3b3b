"""Serves a recognizer to many clients at once. Nothing here needs PyTorch."""
