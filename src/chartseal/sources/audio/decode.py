"""Any common audio or video file as 16 kHz mono samples. Nothing else of it is kept: no tag, picture or chapter."""

from fractions import Fraction
from typing import IO, NamedTuple

import av
import numpy as np

from chartseal.deid.audio import RATE, Samples
from chartseal.sources.unreadable import UnreadableError

MAX_HOURS = 8
"""Of all tracks together."""

# A playlist would have the decoder open other files and addresses, so only containers of sound are named.
_OPTIONS = {
    "format_whitelist": "wav,w64,flac,mp3,aac,ogg,aiff,amr,au,caf,dss,asf,avi,flv,mov,matroska,mpeg,mpegts",
    "protocol_whitelist": "none",
}


class Sound(NamedTuple):
    samples: Samples
    has_video: bool


def decode(stream: IO[bytes]) -> Sound:
    """Channels are mixed, and so are tracks: each speaker may have one of their own."""
    try:
        with av.open(stream, "r", container_options=_OPTIONS, metadata_errors="ignore") as container:
            tracks = {track.index: _Track() for track in container.streams.audio}
            seconds = Fraction()
            for packet in container.demux(*container.streams.audio) if tracks else ():
                for frame in packet.decode():
                    assert isinstance(frame, av.AudioFrame)
                    # Before resampling, which makes hours of one frame if its stated rate is low enough.
                    if (seconds := seconds + Fraction(frame.samples, frame.sample_rate or 1)) > MAX_HOURS * 3600:
                        raise UnreadableError(f"the recording is longer than {MAX_HOURS} hours")
                    tracks[packet.stream.index].add(frame)
            has_video = any(not each.disposition & each.disposition.attached_pic for each in container.streams.video)
            heard = [track.finish() for track in tracks.values()]
    except (av.FFmpegError, ValueError, OSError):
        raise UnreadableError("the recording is damaged, or in a format that cannot be decoded") from None
    if not any(map(len, heard)):
        raise UnreadableError("the recording has no sound")
    mixed = np.zeros(max(map(len, heard)), np.int16)
    for samples in heard:
        mixed[: len(samples)] += samples // len(heard)
    return Sound(mixed, has_video)


class _Track:
    def __init__(self) -> None:
        self._resampler = av.AudioResampler("s16", "mono", RATE)
        self._bytes = bytearray()

    def add(self, frame: av.AudioFrame | None) -> None:
        self._bytes.extend(b"".join(each.to_ndarray().tobytes() for each in self._resampler.resample(frame)))

    def finish(self) -> Samples:
        self.add(None)
        return np.frombuffer(self._bytes, np.int16)
