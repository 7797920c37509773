from slackwater.cli.progress import ProgressLog, ProgressRow


def logged(capsys, rows_at, seconds):
    """The lines of a log that is shown the rows once a second."""
    log = ProgressLog(iter(range(seconds + 1)).__next__)
    for second in range(1, seconds + 1):
        log.show(rows_at(second))
    return capsys.readouterr().err.splitlines()


def test_a_log_has_the_time_left_now_and_then_and_one_line_at_the_end(capsys):
    assert logged(
        capsys, lambda s: [ProgressRow("Matching", min(100 * s, 2500), 2500, s < 25)], 60
    ) == [
        "Matching: 1,000 of 2,500, about 15 s left",
        "Matching: 2,000 of 2,500, about 5 s left",
        "Matching: 2,500 of 2,500",
    ]


def test_reused_items_do_not_count_towards_the_rate(capsys):
    lines = logged(
        capsys, lambda s: [ProgressRow("Matching", 0 if s < 3 else 390 + s, 1000, True)], 10
    )
    assert lines == ["Matching: 400 of 1,000, about 10 min left"]


def test_a_stage_of_one_item_shows_that_it_is_alive_and_one_that_waits_is_silent(capsys):
    def rows_at(second):
        return [
            ProgressRow("Mapping", int(second > 15), 1, True),
            ProgressRow("Later", 0, None, False),
        ]

    assert logged(capsys, rows_at, 40) == ["Mapping: 9 s so far", "Mapping: done"]
