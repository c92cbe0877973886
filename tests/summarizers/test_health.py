from sidecar.summarizers.health import Health


def test_the_second_failure_starts_a_rest_that_doubles_up_to_half_an_hour():
    health = Health()
    health.note_failure("HTTP 500", 0, 1, timed_out=False)
    assert health.outage(0) is None
    for rest_s in (30, 60, 120, 240, 480, 960, 1800, 1800):
        health.note_failure("HTTP 401", 0, 1, timed_out=False)
        assert (health.outage(rest_s - 1), health.outage(rest_s), health.hangs) == ("HTTP 401", None, False)


def test_one_timeout_starts_a_rest_of_five_times_the_wait():
    health = Health()
    health.note_failure("timed out", 0, 120, timed_out=True)
    assert (health.outage(599), health.outage(600), health.hangs) == ("timed out", None, False)
