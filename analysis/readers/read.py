"""Reads a trace."""

import csv

import numpy as np

from spinwise.analysis.readers.options import NO_OPTIONS, ReadOptions
from spinwise.analysis.trace import Requests, Trace, trace_of_requests


def read_requests(path: str, options: ReadOptions = NO_OPTIONS) -> Requests:
    with open(0 if path == "-" else path) as lines:
        rows = list(csv.DictReader(lines))
    time_s = np.array([row["time"] for row in rows], np.float64)
    return Requests(
        path,
        time_s - time_s[0],
        float(time_s[0]) if time_s[0] > 5e8 else None,
        np.array([row.get("op") == "write" for row in rows]),
        np.array([row["offset"] for row in rows], np.int64) if rows[0].get("offset") else None,
        np.array([row["size"] for row in rows], np.int64) if rows[0].get("size") else None,
    )


def read_trace(path: str, options: ReadOptions = NO_OPTIONS) -> Trace:
    return trace_of_requests(read_requests(path, options))
