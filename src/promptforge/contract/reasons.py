"""The `reason` of a failure that says nothing about the request: the same one may well succeed later."""

NO_ACCESS = "access"  # the key is missing or refused, or the server has no such model
QUOTA_SPENT = "quota"
OUTAGE = "outage"  # every attempt met a fault, a throttle, a time-out or no connection
OF_THE_PROVIDER = (NO_ACCESS, QUOTA_SPENT, OUTAGE)

OVER_BUDGET = "budget"
UNWRITABLE = "unwritable"  # the records cannot be written, as on a full disk
STILL_RUNNING = "running"  # another process has the run


# The kinds of failure that a file and its answers did not cause.
KINDS_FROM_OUTSIDE = ("Cancelled", "Limit", "Record", "Resume")
