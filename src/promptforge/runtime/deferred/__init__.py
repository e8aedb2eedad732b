"""`--defer`: model calls go through the provider's batch API.

A run's calls (`calls.py`) wait until no run can get any further (`idle.py`). Those for one endpoint then go as one wave
(`pool.py`), in submissions that are each seen through to their results, across any kill (`tracker.py`).
"""
