"""Hands rows to Temporal, which owns the queue, the retries and the survival of lost workers.

Each row is a workflow of its own with one activity, so no history grows with the batch.
"""
