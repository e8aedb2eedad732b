"""The tests that are skipped on Windows, by reason. Each name is the start of a test's id below `tests/`."""

LEFT_OUT = {
    "it fills the disk with RLIMIT_FSIZE, which only POSIX has": (
        "records/test_full_disk.py",
        "records/test_database.py::test_a_full_disk_stops_the_run_and_it_resumes",
    ),
    "it types at a POSIX pseudo-terminal": ("api/test_waiting.py::test_ctrl_d_on_a_terminal",),
    "Windows has no fork": ("api/test_process.py::test_a_forked_child",),
    "Windows has no SIGTERM that a program can handle": ("records/test_limits_and_signals.py::test_sigterm",),
    "its folder's name is bytes that are not UTF-8, which Windows does not have": tuple(
        f"stored/{test}[{refactoring}-format{number}-shout-in-latin1-folder]"
        for test, number in [
            ("test_reading.py::test_a_run_shows_whole_in_each_form", 1),
            ("test_going_on.py::test_an_unfinished_run_resumes_and_then_shows", 2),
        ]
        for refactoring in ("change_nothing", "permute_keys", "reword_system_text")
    ),
    "it needs git, which the setup does not install": ("evals/test_against.py",),
    "the shell has to fork, which it cannot do under Wine 8": (
        "conformance/test_conformance.py::test_case[hazards-value-in-a-substitution-is-text]",
        "records/test_key_spellings.py::test_a_recording_replays_a_key_through_base64[printenv",
    ),
    "Wine 8 makes no symbolic links": (
        "batch/test_again.py::test_rewriting_keeps_a_link_and_the_mode",
        "tuning/test_job.py::test_a_second_run_is_free_and_nothing_is_overwritten",
    ),
    "it is a simulation that takes minutes under Wine, and its subject is statistics": (
        "tuning/test_search.py::test_on_a_model_that_answers_at_random",
    ),
}
