"""Each rule of a provider's cache, on both sides of its edge."""

from itertools import product

import pytest

from ffec.caching.model import CachePoint, Coverage, Entry, PromptCache
from ffec.terms import Cache, ModelTerms
from ffec.usage import Usage


def cache_of(kind=Cache.MARKERS, minimum=1_000):
    return PromptCache(ModelTerms(kind, minimum=minimum))


def turn(cache, size, shared, now=0.0, position=0, hour=False):
    """A request with one point, at its end."""
    return cache.send(size, shared, [CachePoint(size, position, hour)], now)


def test_a_request_reads_the_last_entry_writes_to_its_point_and_pays_for_the_rest():
    cache = cache_of()
    assert cache.held == 0
    assert cache.send(2_100, 0, [CachePoint(2_000)]) == Usage(plain=100, written=2_000)
    assert cache.send(3_100, 2_100, [CachePoint(3_000)]) == Usage(100, read=2_000, written=1_000)
    assert cache.held == 3_000


@pytest.mark.parametrize(
    ("minimum", "size", "written"), [(1_000, 999, 0), (1_000, 1_000, 1_000), (0, 1, 1)]
)
def test_nothing_under_the_minimum_is_cached(minimum, size, written):
    assert turn(cache_of(minimum=minimum), size, 0) == Usage(size - written, written=written)


def test_a_model_without_a_cache_and_a_request_without_points_read_nothing():
    none, prefix = cache_of(Cache.NONE), cache_of(Cache.PREFIX)
    for cache in none, prefix:
        turn(cache, 2_000, 0)
    assert turn(none, 2_000, 2_000) == prefix.send(2_000, 2_000, []) == Usage(plain=2_000)


@pytest.mark.parametrize(
    ("kind", "hour", "lifetime"),
    [
        (Cache.MARKERS, False, 300),
        (Cache.MARKERS, True, 3_600),
        (Cache.AUTOMATIC, False, 1_800),
        (Cache.PREFIX, False, 1_800),
    ],
)
@pytest.mark.parametrize(("late_by", "read"), [(0, 2_048), (1, 0)])
def test_an_entry_lapses_after_its_lifetime(kind, hour, lifetime, late_by, read):
    cache = cache_of(kind)
    turn(cache, 2_048, 0, now=50, hour=hour)
    assert turn(cache, 3_000, 2_048, now=50 + lifetime + late_by, hour=hour).read == read


def test_a_read_renews_an_entry_and_a_lapsed_one_is_written_anew():
    cache = cache_of()
    reads = [turn(cache, 2_000, 2_000, now).read for now in (0, 200, 400, 800, 1_000)]
    assert reads == [0, 2_000, 2_000, 0, 2_000]


def test_an_entry_that_a_request_does_not_reach_is_kept_but_not_renewed():
    def read_at(now):
        cache = cache_of()
        cache.send(3_000, 0, [CachePoint(2_000), CachePoint(3_000)])
        cache.send(3_000, 3_000, [CachePoint(2_000)], now=200)
        return turn(cache, 3_000, 3_000, now).read

    assert (read_at(300), read_at(301)) == (3_000, 2_000)


@pytest.mark.parametrize(("shared", "read"), [(3_000, 3_000), (2_999, 2_000), (1_999, 0)])
def test_an_edit_loses_the_entries_that_hold_it(shared, read):
    cache = cache_of()
    cache.send(3_000, 0, [CachePoint(3_000), CachePoint(2_000)])
    assert cache.readable(shared, [CachePoint(4_000)]) == read
    assert cache.held == 3_000
    assert cache.send(4_000, shared, []).read == 0
    assert cache.held == read


@pytest.mark.parametrize(("position", "read"), [(24, 2_000), (25, 0)])
def test_a_point_looks_back_twenty_positions(position, read):
    cache = cache_of()
    turn(cache, 2_000, 0, position=5)
    assert turn(cache, 3_000, 2_000, position=position).read == read


def test_an_earlier_point_finds_what_the_last_is_too_far_from():
    cache = cache_of()
    turn(cache, 2_000, 0)
    assert cache.readable(2_000, [CachePoint(2_500, 19), CachePoint(9_000, 60)]) == 2_000
    assert cache.readable(2_000, []) == 0


def test_an_hours_entry_outlives_the_shorter_one_after_it():
    cache, points = cache_of(), [CachePoint(2_000, hour=True), CachePoint(3_000)]
    assert cache.send(3_000, 0, points) == Usage(written=3_000, written_long=2_000)
    assert cache.send(3_000, 3_000, points, now=100) == Usage(read=3_000)
    assert cache.send(3_000, 3_000, points, now=1_000) == Usage(read=2_000, written=1_000)


def test_a_five_minute_entry_cannot_start_a_one_hour_write():
    cache = cache_of()
    cache.send(3_000, 0, [CachePoint(2_000, hour=True), CachePoint(3_000)])
    rewritten = Usage(read=2_000, written=2_000, written_long=2_000)
    assert turn(cache, 4_000, 3_000, hour=True) == rewritten
    assert cache.readable(3_000, [CachePoint(3_000)]) == 2_000


def test_an_hours_marker_on_a_five_minute_entry_reads_it_and_does_not_lengthen_it():
    cache = cache_of()
    turn(cache, 2_000, 0)
    assert turn(cache, 2_000, 2_000, hour=True) == Usage(read=2_000)
    assert turn(cache, 2_000, 2_000, now=301).read == 0


@pytest.mark.parametrize(
    ("shared", "read"), [(999, 0), (1_000, 896), (1_279, 1_152), (1_280, 1_280), (9_000, 1_920)]
)
def test_a_prefix_cache_reads_whatever_is_shared_in_steps_and_writes_for_free(shared, read):
    cache = cache_of(Cache.PREFIX)
    assert turn(cache, 2_000, 0) == Usage(plain=2_000)
    assert turn(cache, 9_000, shared, position=99) == Usage(9_000 - read, read)


@pytest.mark.parametrize("hour", [False, True])
def test_coverage_bills_a_request_as_the_cache_would(hour):
    terms = ModelTerms(Cache.MARKERS, minimum=1_000)
    entries = [Entry(*pair) for pair in product([999, 1_000, 4_000], [300, 301, 3_600, 3_601])]
    for cached, own, shared in product([0, 999, 1_000, 3_000, 5_000], entries, entries):
        cache = PromptCache(terms)
        for entry in sorted([own, shared], key=lambda entry: entry.age):
            cache.write([CachePoint(min(entry.tokens, cached), hour=hour)], now=-entry.age)
        expected = cache.send(6_000, cached, [CachePoint(cached, hour=hour)])
        assert Coverage(6_000, cached, own, shared).usage(terms, hour) == expected
