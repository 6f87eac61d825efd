"""Sync through an S3 bucket or a folder."""
