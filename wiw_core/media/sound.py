"""Read and write every track of a clip's sound."""

import contextlib
from fractions import Fraction

import av
import torch

from .decoder import Source, opened
from .playback import Audio

AAC_BITS_PER_CHANNEL = 96000  # a second, at which AAC is hard to tell from its source
KEPT_TAGS = ("language", "title")


class _Track:
    """Gathers one stream's sound during `seconds` from `start`, each piece placed by its own timestamp."""

    def __init__(self, stream: av.AudioStream, start: float, seconds: float) -> None:
        self.stream, self.start, self.seconds, self.is_full = stream, start, seconds, False
        self.tags = {name: stream.metadata[name] for name in KEPT_TAGS if name in stream.metadata}
        self.audio: Audio | None = None
        self._resampler: av.AudioResampler | None = None
        self._form = ("", "", 0)
        self._at: int | None = None

    def add(self, decoded: av.AudioFrame) -> None:
        if self.audio is None:
            layout, rate = decoded.layout, decoded.sample_rate
            silence = torch.zeros(layout.nb_channels, max(1, round(self.seconds * rate)))
            self.audio = Audio(silence, rate, layout.name, self.tags)
        waveform, rate = self.audio.waveform, self.audio.sample_rate
        form = (decoded.format.name, decoded.layout.name, decoded.sample_rate)
        if self._resampler is None or form != self._form:  # a broadcast may change from stereo to surround
            self._resampler, self._form = av.AudioResampler("flt", self.audio.layout, rate), form
        for frame in self._resampler.resample(decoded):
            samples, at = torch.from_numpy(frame.to_ndarray()).view(-1, len(waveform)).T, self._at
            stamped = round((frame.time - self.start) * rate) if frame.time is not None else at or 0
            # Some containers round timestamps to milliseconds, so only a gap of over 10 ms breaks the run of samples.
            at = stamped if at is None or abs(stamped - at) > rate // 100 else at
            self._at, self.is_full = at + frame.samples, at >= waveform.shape[1]
            if not self.is_full:
                piece = samples[:, max(0, -at) : waveform.shape[1] - at]
                waveform[:, max(0, at) : max(0, at) + piece.shape[1]] = piece


def read_sound(source: Source, start: float, seconds: float) -> list[Audio]:
    """Each track during `seconds` from `start`. The one that a player would choose comes first."""
    with opened(source) as container:
        streams = [each for each in container.streams.audio if each.codec_context is not None]
        streams.sort(key=lambda each: not each.disposition & each.disposition.default)
        tracks = dict[object, _Track]((each, _Track(each, start, seconds)) for each in streams)
        for packet in container.demux(*streams) if streams else ():
            if all(each.is_full for each in tracks.values()):
                break
            with contextlib.suppress(av.InvalidDataError):  # a damaged packet is a moment of silence, as in a player
                track = tracks[packet.stream]
                for frame in track.stream.decode(packet):
                    track.add(frame)
    return [each.audio for each in tracks.values() if each.audio]


def _aac_layout(audio: Audio) -> str | None:
    """The track's own layout or else the usual one for as many channels, if AAC has it."""
    for name in (audio.layout, f"{len(audio.waveform)}c"):
        with contextlib.suppress(ValueError, av.FFmpegError):
            codec = av.AudioCodecContext.create("aac", "w")
            codec.sample_rate, codec.format, codec.layout = 48000, "fltp", name or ""
            if "channels" not in codec.layout.name:
                codec.open()
                return codec.layout.name
    return None


class SoundWriter:
    """Adds tracks to a container, and writes them in step with its picture."""

    def __init__(self, container: av.container.OutputContainer, tracks: list[Audio], codec: str) -> None:
        self._container, self._tracks = container, list[tuple[av.AudioStream, Audio]]()
        self._seconds = 0.0
        for audio in tracks:
            layout = _aac_layout(audio) if codec == "aac" else audio.layout or f"{len(audio.waveform)}c"
            if layout:
                self._add(audio, codec, layout)
            else:  # no channel is lost: each becomes a track
                for channel in audio.waveform.split(1):
                    self._add(Audio(channel, audio.sample_rate, tags=audio.tags), codec, "mono")

    def _add(self, audio: Audio, codec: str, layout: str) -> None:
        rates = av.Codec(codec, "w").audio_rates or [audio.sample_rate]
        rate = audio.sample_rate if audio.sample_rate in rates else 48000
        stream = self._container.add_stream(codec, rate, layout=layout)
        assert isinstance(stream, av.AudioStream)
        stream.metadata.update(audio.tags)
        if codec == "aac":
            stream.codec_context.bit_rate = AAC_BITS_PER_CHANNEL * len(audio.waveform)
        self._tracks.append((stream, audio))

    def write_until(self, seconds: float) -> None:
        for stream, audio in self._tracks:
            start, stop = (round(each * audio.sample_rate) for each in (self._seconds, seconds))
            if (samples := audio.waveform[:, start:stop]).numel():
                packed = samples.T.float().reshape(1, -1).contiguous().numpy()
                frame = av.AudioFrame.from_ndarray(packed, "flt", stream.codec_context.layout.name)
                frame.sample_rate, frame.pts, frame.time_base = audio.sample_rate, start, Fraction(1, audio.sample_rate)
                self._container.mux(stream.encode(frame))
        self._seconds = seconds

    def finish(self) -> None:
        for stream, _ in self._tracks:
            self._container.mux(stream.encode(None))
