"""Runs programs: performs their effects, keeps their records and saves what they make.

Every front end builds a `RunSpec` (`contract/spec.py`) and `Hooks`, and calls a `Runtime`. Read `session.py` next.
"""
