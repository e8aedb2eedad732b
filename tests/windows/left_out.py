"""The tests that are skipped on Windows, by reason. Each name is the start of a test's id below `tests/`."""

LEFT_OUT = {
    "it fills the disk with RLIMIT_FSIZE, which only POSIX has": (
        "records/test_full_disk.py",
        "records/test_database.py::test_a_full_disk_stops_the_run_and_it_resumes",
    ),
    "it types at a POSIX pseudo-terminal": ("api/test_waiting.py::test_ctrl_d_on_a_terminal",),
}
