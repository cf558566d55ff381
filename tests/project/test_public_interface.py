from public_interface import lines, listed


def test_all_that_was_released_is_still_there():
    assert not sorted(listed() - lines())


def test_nothing_is_public_by_accident():
    assert not sorted(lines() - listed()), "If these are meant, run tests/public_interface.py."
