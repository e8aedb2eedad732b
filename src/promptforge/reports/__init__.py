"""A recorded run or job as data, which the terminal, JSON and the pages all show."""
