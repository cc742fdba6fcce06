"""One audio track of a file, opened with PyAV: its packets, checked and decoded."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import Any

import numpy as np

from collators.audio.files import Cursor
from collators.audio.framing import Container
from collators.audio.sources import Cast
from collators.diagnostics.errors import refusal

# FFmpeg would also follow playlists to other files and to URLs.
_FORMATS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,matroska,mov,mp3,mpegts,ogg,w64,wav,wv"
_OPTIONS = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
# FFmpeg tests their checksums only when told to. Those of MP3s are often wrong in good files.
_CHECKSUMMED = ("flac", "wavpack", "ape", "ac3", "eac3")
# A decoder for these can be made from the track's header alone.
_SELF_DESCRIBED = ("aac", "ac3", "alac", "eac3", "flac", "mp2", "mp3float", "opus", "vorbis")
# Others, such as Speex, AMR and ADPCM, give the same samples only when decoded from the start.
# WMA's timestamps are those of its packets, which need not begin with a frame.
_SETTLE_AFTER_A_SEEK = (*_SELF_DESCRIBED, "ape", "pcm_", "wavpack")
_DEFAULT = 1  # FFmpeg's flag for the track that a player starts with.
_SHORTEST_HOLE = 16  # Bytes.
# In a pause, AMR sends noise levels or nothing, as frames of these types, which FFmpeg refuses.
_AMR_PAUSES = {"amrnb": (8, 15), "amrwb": (9, 15)}
_AMR_FRAME = 0.02  # Seconds.
_SHORTEST_AMR_SPEECH = 13  # Bytes.


class Damage(Exception):
    """The track cannot be decoded past this point."""


class Track:
    """An open demuxer. It reads through `cursor`, and holds no file of its own."""

    def __init__(self, av: Any, cursor: Cursor, framing: Container, cast: Cast | None, name: str):
        self._av, self.cursor, self._framing = av, cursor, framing
        # Before PyAV 19, a tag that is not UTF-8 is an error unless this is passed.
        lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
        self._file = av.open(cursor, "r", options=_OPTIONS, **lenient)
        self._stream = _chosen(self._file.streams, cast, name)
        self.codec: str = self._stream.codec_context.name
        self.format: str = self._file.format.name.split(",")[0]
        self.tick = float(self._stream.time_base or 0)
        self.is_alone = len(self._file.streams) == 1
        self.has_one_clock = not framing.is_joined
        self.has_given_sound = False
        self.found_end: float | None = None  # The last timestamp, once a seek has met it.
        self._first_stamp: int | None = None
        # A decoder that has been used remembers things, such as the state of its noise.
        self.can_be_reused = self.codec in _SELF_DESCRIBED
        # FFmpeg makes up the times of bare AC-3, and at this rate its rounding adds up.
        drifts = self.format in ("ac3", "eac3") and self._stream.codec_context.sample_rate == 44100
        self.can_seek = self.tick > 0 and self.codec.startswith(_SETTLE_AFTER_A_SEEK) and not drifts

    def close(self) -> None:
        self._file.close()
        self.cursor.data = b""

    @property
    def stated_channels(self) -> int:
        return int(self._stream.codec_context.channels)

    @property
    def file_start(self) -> float:
        """The timestamp, in seconds, at which the first track of any kind starts."""
        return float(max(self._file.start_time or 0, 0) / self._av.time_base)

    @property
    def stated_end(self) -> float | None:
        """The timestamp, in seconds, at which the headers say or suggest that the track ends."""
        stream = self._stream
        if self.format == "mov" and stream.duration:
            return float(stream.duration * self.tick)  # In fragments, it counts a late start too.
        if self.format != "matroska" and stream.duration:
            return float(((stream.start_time or 0) + stream.duration) * self.tick)
        return self._file.duration / self._av.time_base if self._file.duration else None

    def frames(self) -> Iterator[Any]:
        """Every frame. A track that has been read gives none, unless it gets back to its start."""
        if self._first_stamp is None:
            packets = self._file.demux(self._stream)
            if (self.format, self.codec) == ("ogg", "flac"):
                packets = _without_first_pages_times(packets)
            first = list(islice(packets, 1))
            self._first_stamp = first[0].pts if first else None
            return self._decoded(chain(first, packets), self._stream.codec_context)
        self._file.seek(self._first_stamp, stream=self._stream)
        packets = self._file.demux(self._stream)
        first = list(islice(packets, 1))
        if not first or first[0].pts != self._first_stamp:
            return iter(())
        return self._decoded(chain(first, packets), self._new_decoder())

    def frames_near(self, seconds: float) -> Iterator[Any]:
        """The frames from about this timestamp on. The first few are not yet right."""
        if self.format == "matroska" and self._file.streams.video:
            # Only the video has an index.
            self._file.seek(round(seconds * self._av.time_base))
        else:
            self._file.seek(round(seconds / self.tick), stream=self._stream)
        packets = self._file.demux(self._stream)
        if self.format == "ogg":
            # The times in the first page are a packet early, if it begins with the rest of one.
            page = next(packets).pos
            packets = dropwhile(lambda packet: packet.pos == page, packets)
        latest: deque[Any] = deque(maxlen=4)
        for packet in packets:
            latest.append(packet)
            if packet.pts is not None and packet.pts * self.tick >= seconds:
                break
        else:
            stamps = [packet.pts * self.tick for packet in latest if packet.pts is not None]
            self.found_end = max(stamps, default=self.found_end)
        return self._decoded(chain(latest, packets), self._new_decoder(), is_cold=True)

    def _new_decoder(self) -> Any:
        used = self._stream.codec_context
        if not self.can_be_reused:
            return used
        decoder = self._av.CodecContext.create(self.codec, "r")
        decoder.sample_rate = used.sample_rate
        if used.extradata:
            decoder.extradata = used.extradata
        return decoder

    def _decoded(
        self, packets: Iterator[Any], decoder: Any, is_cold: bool = False
    ) -> Iterator[Any]:
        if self.codec in _CHECKSUMMED and not decoder.is_open:
            decoder.options = {"err_detect": "crccheck+explode"}
        zeros_are_silence = self.codec.startswith(("pcm_", "adpcm_", "g7", "gsm"))
        shortest_hole = _SHORTEST_AMR_SPEECH if self.codec in _AMR_PAUSES else _SHORTEST_HOLE
        for packet in packets:
            # Some decoders make sound of the zeros that an unfinished download leaves.
            is_blank = packet.size >= shortest_hole and not bytes(packet).strip(b"\0")
            if is_blank and not zeros_are_silence:
                if self._framing.kind in ("mp3", "frames"):
                    continue  # Padding, since every frame was found.
                raise Damage
            if self._is_amr_pause(packet):
                yield self._silent_amr_frame(packet)
                continue
            try:
                frames = decoder.decode(packet)
            except self._av.InvalidDataError:
                # Tags between joined MP3s arrive as packets. Real losses show in the total.
                if is_cold or self._framing.kind == "mp3":
                    continue
                raise
            if frames:
                is_cold, self.has_given_sound = False, True
            yield from frames

    def _is_amr_pause(self, packet: Any) -> bool:
        types = _AMR_PAUSES.get(self.codec)
        return bool(types and packet.size and bytes(packet)[0] >> 3 & 15 in types)

    def _silent_amr_frame(self, packet: Any) -> Any:
        rate = self._stream.codec_context.sample_rate
        samples = np.zeros((1, round(_AMR_FRAME * rate)), np.float32)
        frame = self._av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.sample_rate, frame.pts = rate, packet.pts
        return frame


def _without_first_pages_times(packets: Iterator[Any]) -> Iterator[Any]:
    """FFmpeg counts them from 0, even where the stream begins before that."""
    first_page = None
    for packet in packets:
        if first_page in (None, packet.pos):
            first_page, packet.pts, packet.dts = packet.pos, None, None
        yield packet


def _chosen(streams: Any, cast: Cast | None, name: str) -> Any:
    tracks = [stream for stream in streams.audio if stream.codec_context is not None]
    if cast is not None and cast.track is not None:
        tracks = [stream for stream in tracks if stream.index == cast.track]
        if not tracks:
            detail = f"{name} has no audio track with stream_index={cast.track}"
            raise refusal("audio-undecodable", detail, fix="cast the column with another")
    if not tracks:
        lack = "track that FFmpeg can decode" if streams.audio else "audio track"
        raise refusal("audio-undecodable", f"{name} has no {lack}")
    if len(tracks) == 1:
        return tracks[0]
    # Old versions of PyAV have neither `best` nor `disposition`.
    best = streams.best("audio") if hasattr(streams, "best") else None
    if best in tracks and (cast is not None or not hasattr(best, "disposition")):
        return best
    defaults = [each for each in tracks if getattr(each, "disposition", 0) & _DEFAULT]
    return (defaults or tracks)[0]
