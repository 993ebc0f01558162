"""Uploads that can be interrupted and resumed. The protocol is in `routes/uploads.py`."""
