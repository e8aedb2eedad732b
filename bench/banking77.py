"""Banking77: 13,083 messages to a bank, each with one of 77 intents, by Casanueva and others at PolyAI (2020).

It is under CC BY 4.0, as `banking_data/train.csv` and `test.csv` of github.com/PolyAI-LDN/task-specific-datasets.
"""

import csv


def read(folder, part):
    """The text and the label of each row of `train` or `test`."""
    [path] = folder.glob(f"*{part}.csv")
    with path.open(newline="", encoding="utf-8") as file:
        return [tuple(row) for row in csv.reader(file)][1:]


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
