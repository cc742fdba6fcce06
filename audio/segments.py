"""Which part of its recording a row means, from columns such as `start` and `end`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from datetime import time as time_of_day
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from collators.audio.sources import SEGMENT_SLACK, Segment, as_number
from collators.conventions import TimeColumn, is_missing, time_columns
from collators.diagnostics.errors import refusal

_SHORTEST = 0.1  # Seconds. A unit that is only a guess must give a segment at least this long.
_ROUNDING = 0.15  # Seconds by which a clip that was cut beforehand may differ from its times.
_LOOSELY = 0.1  # The share by which it may differ beyond that, if it can be nothing else.
_SHORTEST_RIVAL = 0.5  # Seconds. A segment this short yields to times that match the clip exactly.
_EPOCH = 1e9  # Times from here on are dates.
_CLOCK = re.compile(r"(?:0 days )?(?:(\d{1,4}):)?(\d{1,4}):(\d\d(?:[.,]\d{1,9})?)")
# Three digits after a comma could be thousands.
_WRITTEN = re.compile(r"(-?\d{1,15}(?:\.\d*|,\d\d?|,\d{4,})?(?:e[-+]?\d+)?) ?(s|ms)?")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d")
_NAME_THE_UNIT = "name the unit, as in start_seconds, start_ms or start_sample"
_OR_DROP = "if the clip is cut already, drop these columns"


class Extent(NamedTuple):
    """A whole recording."""

    seconds: float
    rate: int


class Time(NamedTuple):
    column: TimeColumn
    number: float
    unit: str | None

    def seconds(self, guess: str, rate: int) -> float:
        unit = self.unit or guess
        return self.number / {"seconds": 1, "milliseconds": 1000, "samples": rate}[unit]


class Span(NamedTuple):
    """A start with its end or its duration. With neither, it runs to the recording's end."""

    start: Time
    stop: Time | None

    def __str__(self) -> str:
        return ", ".join(f"{time.column.name} is {time.number:,.10g}" for time in self if time)


class Reading(NamedTuple):
    """A span in seconds, if its unit is `guess`."""

    guess: str
    start: float
    duration: float


class Times:
    """What a row's columns say about time.

    Attributes:
        unused: The columns that state a time, of which no span can be made.
    """

    def __init__(self, row: Mapping[Any, Any]) -> None:
        columns = time_columns(tuple(row))
        times = [time for each in columns if (time := _time_in(each, row[each.name]))]
        starts, ends, self._durations = (
            [time for time in times if time.column.edge == edge]
            for edge in ("start", "end", "duration")
        )
        self.spans: list[Span] = []
        for start in starts:
            stop = _partner(start, ends if len(starts) == 1 else _of_family(start, ends))
            if stop and start.number == stop.number <= 0:  # Stand-ins for no segment.
                continue
            # Kaldi writes -1 for the recording's end, and a table leaves the cell empty.
            is_open = any(each.edge == "end" and _is_open(row[each.name]) for each in columns)
            if stop is None or stop.number == -1:
                stop = _partner(start, self._durations)
            if stop or is_open or start.column.name == "offset":
                self.spans.append(Span(start, stop))
        used = {time.column for span in self.spans for time in span if time}
        edges = [each for each in columns if each.edge != "duration" and each not in used]
        self.unused = [each.name for each in edges if _states_a_time(row[each.name])]

    def segment(self, measure: Callable[[], Extent], stated_rate: float) -> Segment | None:
        """The one segment that all spans agree on, or None if there is no span."""
        if not self.spans:
            return None
        extent = measure()
        readings = [self._read(span, extent) for span in self.spans]
        first, *others = self._as_long_as_stated(readings, extent) or readings
        for other in others:
            if abs(other.start - first.start) + abs(other.duration - first.duration) > _ROUNDING:
                detail = f"its times disagree: {'; '.join(map(str, self.spans))}"
                raise refusal("bad-segment", detail, fix="keep one pair of these columns")
        if first.duration == extent.seconds:
            return Segment()
        units = {time.unit or first.guess for time in self.spans[0] if time}
        if "samples" in units and stated_rate > 0 and stated_rate != extent.rate:
            rates = f"the row says {stated_rate:,.0f} Hz, and its audio has {extent.rate:,}"
            raise refusal(
                "bad-segment", f"{self.spans[0]}; {rates}", fix="give the times in seconds"
            )
        return Segment(first.start, first.duration)

    def at_odds_with(self, duration: Any) -> list[str]:
        """The columns of each span in seconds that has another length."""
        names = []
        for start, stop in self.spans:
            if stop is None or stop.column.edge != "end":
                continue
            is_in_seconds = {start.unit, stop.unit} <= {None, "seconds"}
            if is_in_seconds and abs(stop.number - start.number - as_number(duration)) > _ROUNDING:
                names.append(stop.column.name)
        return names

    def _read(self, span: Span, extent: Extent) -> Reading:
        readings = _readings(span, extent)
        fitting = [each for each in readings if _fits(each, extent)]
        if confirmed := self._as_long_as_stated(fitting, extent):
            return confirmed[0]
        # Many corpora ship each clip with the times at which it was cut from a longer one.
        whole = [each for each in readings if span.stop and _is_whole_clip(each, extent)]
        rivals = [each for each in fitting if each not in whole]
        if whole and all(_yields_to(whole[0], rival, extent) for rival in rivals):
            return whole[0] if whole[0] in fitting else Reading(whole[0].guess, 0, extent.seconds)
        if span.start.number >= _EPOCH and not fitting:
            return Reading("seconds", 0, extent.seconds)
        possible = [each for each in readings if each in whole or _nearly_fits(each, extent)]
        # Seconds that are too large mostly fit as milliseconds, so fitting does not prove those.
        if len(fitting) == 1 and possible == fitting and fitting[0].guess != "milliseconds":
            return fitting[0]
        seen = f"{span}; the recording lasts {extent.seconds:.2f} s at {extent.rate:,} Hz"
        if not fitting:
            fix = "correct the times" + ("" if span.start.unit else f", or {_NAME_THE_UNIT}")
            raise refusal("bad-segment", seen, fix=f"{fix}; {_OR_DROP}")
        units = " or ".join(each.guess for each in possible)
        fix = f"{_NAME_THE_UNIT}; {_OR_DROP}"
        raise refusal("bad-segment", f"{seen}, so they could be {units}", fix=fix)

    def _as_long_as_stated(self, readings: list[Reading], extent: Extent) -> list[Reading]:
        """Those that a duration beside the start and end confirms."""
        stops = {span.stop for span in self.spans}
        stated = [t.seconds("seconds", extent.rate) for t in self._durations if t not in stops]
        return [
            each
            for each in readings
            if any(abs(each.duration - seconds) <= SEGMENT_SLACK for seconds in stated)
        ]


def _readings(span: Span, extent: Extent) -> list[Reading]:
    """The span in each unit that it could be in."""
    start, stop = span
    in_doubt = [time.number for time in span if time and time.unit is None]
    are_counts = any(in_doubt) and all(number.is_integer() for number in in_doubt)
    readings = []
    for guess in ("seconds", "samples", "milliseconds") if are_counts else ("seconds",):
        first = start.seconds(guess, extent.rate)
        if stop is None:
            duration = extent.seconds - first
        elif stop.column.edge == "end":
            duration = stop.seconds(guess, extent.rate) - first
        else:
            duration = stop.seconds(guess, extent.rate)
        if guess == "seconds" or (duration if stop else first) >= _SHORTEST:
            readings.append(Reading(guess, first, duration))
    return readings


def _fits(reading: Reading, extent: Extent) -> bool:
    end = reading.start + reading.duration
    return 0 <= reading.start < min(end, extent.seconds) and end <= extent.seconds + SEGMENT_SLACK


def _nearly_fits(reading: Reading, extent: Extent) -> bool:
    """Times in the right unit may be a little off, and then fit in a wrong one."""
    slack = _ROUNDING + _LOOSELY * extent.seconds
    ends_near = 0 <= reading.start < reading.start + reading.duration <= extent.seconds + slack
    return _fits(reading, extent) or ends_near


def _is_whole_clip(reading: Reading, extent: Extent) -> bool:
    could_be_a_part = _fits(reading, extent) or 0 < reading.start < extent.seconds
    slack = _ROUNDING if could_be_a_part else _ROUNDING + _LOOSELY * extent.seconds
    return abs(reading.duration - extent.seconds) <= slack


def _yields_to(whole: Reading, rival: Reading, extent: Extent) -> bool:
    return abs(whole.duration - extent.seconds) <= 0.002 and rival.duration <= _SHORTEST_RIVAL


def _of_family(time: Time, others: list[Time]) -> list[Time]:
    return [other for other in others if other.column.family == time.column.family]


def _partner(time: Time, others: list[Time]) -> Time | None:
    return next(iter(_of_family(time, others) or others), None)


def _time_in(column: TimeColumn, value: Any) -> Time | None:
    """A number, a timedelta, or either as a table writes it."""
    if isinstance(value, timedelta):
        return Time(column, value.total_seconds(), "seconds")
    if isinstance(value, np.timedelta64):
        seconds = float(value / np.timedelta64(1, "s"))
        return None if math.isnan(seconds) else Time(column, seconds, "seconds")
    if isinstance(value, (Decimal, time_of_day)):
        value = str(value)
    if not isinstance(value, str):
        number = as_number(value)
        return None if math.isnan(number) else Time(column, number, column.unit)
    if clock := _CLOCK.fullmatch(value.strip()):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return Time(column, 3600 * hours + 60 * minutes + seconds, "seconds")
    if written := _WRITTEN.fullmatch(value.strip().lower()):
        unit = {"s": "seconds", "ms": "milliseconds", None: column.unit}[written[2]]
        return Time(column, float(written[1].replace(",", ".")), unit)
    return None


def _is_open(end: Any) -> bool:
    if isinstance(end, str):
        return end.strip().lower() in ("", "-1", "-1.0", "nan")
    return is_missing(end) or as_number(end) == -1


def _states_a_time(value: Any) -> bool:
    """A date, or a list of each word's time, says nothing about the segment."""
    if isinstance(value, str):
        return bool(re.search("[1-9]", value)) and not _DATE.match(value) and not _is_open(value)
    return (
        isinstance(value, (timedelta, np.timedelta64, Decimal, time_of_day)) or as_number(value) > 0
    )
