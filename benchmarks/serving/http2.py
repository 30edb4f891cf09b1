"""Just enough of a gRPC client to load a server from Python without being the bottleneck.

grpcio's client costs more per call than the servers do, and h2load can send only one body and no streams.
Reply headers are not decoded: a call that fails ends without a message.
"""

import select
import socket
import struct
from collections import deque
from collections.abc import Iterator

_FRAME = struct.Struct(">IBI")  # length and type, flags, stream
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW = 0, 1, 3, 4, 6, 7, 8
_END_STREAM, _ACK, _END_HEADERS = 1, 1, 4
_INITIAL_WINDOW, _MAX_FRAME = 4, 5
_OUR_WINDOW = 1 << 30


class Connection:
    """Calls to one method of a server on loopback."""

    def __init__(self, port: int, path: str) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._out = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]
        self._frame(_SETTINGS, 0, 0, struct.pack(">HIHI", _INITIAL_WINDOW, _OUR_WINDOW, _MAX_FRAME, 1 << 22))
        self._frame(_WINDOW, 0, 0, struct.pack(">I", _OUR_WINDOW))
        fields = {":path": path, ":authority": "localhost", "content-type": "application/grpc", "te": "trailers"}
        # HPACK: POST and http from the static table; the rest is added to the dynamic table once, then referred to.
        self._headers = b"\x83\x86" + b"".join(
            bytes([0x40, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
            for name, value in fields.items()
        )
        self._next_stream = 1
        self._window = self._initial_window = 65_535
        self._max_frame = 16_384
        self._credit: dict[int, int] = {}  # of each open stream, beyond the initial window
        self._unsent: deque[tuple[int, memoryview, bool]] = deque()
        self._buffer = bytearray()
        self._partial: dict[int, bytearray] = {}
        self._received = 0

    def close(self) -> None:
        self._socket.close()

    def open(self) -> int:
        stream = self._next_stream
        self._next_stream += 2
        self._frame(_HEADERS, _END_HEADERS, stream, self._headers)
        self._headers = b"\x83\x86\xc1\xc0\xbf\xbe"
        self._credit[stream], self._partial[stream] = 0, bytearray()
        return stream

    def send(self, stream: int, message: bytes, last: bool) -> None:
        self._unsent.append((stream, memoryview(struct.pack(">BI", 0, len(message)) + message), last))

    def exchange(self, timeout: float) -> Iterator[tuple[int, bytearray | None]]:
        """Write what is queued, then give each stream's replies as they come, and None when it ends."""
        self._flush()
        if not select.select([self._socket], [], [], timeout)[0]:
            return
        if not (data := self._socket.recv(1 << 18)):
            raise ConnectionError("the server closed the connection")
        buffer, at = self._buffer, 0
        buffer += data
        while len(buffer) - at >= _FRAME.size:
            word, flags, stream = _FRAME.unpack_from(buffer, at)
            kind, stop = word & 0xFF, at + _FRAME.size + (word >> 8)
            if stop > len(buffer):
                break
            body, at = buffer[at + _FRAME.size : stop], stop
            if kind == _DATA:
                self._received += len(body)
                partial = self._partial[stream]
                partial += body
                while len(partial) >= 5 and len(partial) >= (end := 5 + int.from_bytes(partial[1:5])):
                    yield stream, partial[5:end]
                    del partial[:end]
            elif kind == _RESET or (kind == _HEADERS and flags & _END_STREAM):
                if self._credit.pop(stream, None) is not None:
                    del self._partial[stream]
                    yield stream, None
            else:
                self._control(kind, flags, stream, body)
        del buffer[:at]

    def _control(self, kind: int, flags: int, stream: int, body: bytearray) -> None:
        if kind == _WINDOW and stream == 0:
            self._window += int.from_bytes(body)
        elif kind == _WINDOW and stream in self._credit:
            self._credit[stream] += int.from_bytes(body)
        elif kind == _PING and not flags & _ACK:
            self._frame(_PING, _ACK, 0, bytes(body))
        elif kind == _SETTINGS and not flags & _ACK:
            settings = dict(struct.iter_unpack(">HI", body))
            self._initial_window = settings.get(_INITIAL_WINDOW, self._initial_window)
            self._max_frame = settings.get(_MAX_FRAME, self._max_frame)
            self._frame(_SETTINGS, _ACK, 0, b"")
        elif kind == _GOAWAY:
            raise ConnectionError(f"the server is going away: {bytes(body[8:])!r}")

    def _flush(self) -> None:
        while self._unsent:
            stream, data, last = self._unsent[0]
            if stream not in self._credit:  # the server has ended it
                self._unsent.popleft()
                continue
            size = min(len(data), self._max_frame, self._window, self._initial_window + self._credit[stream])
            if size <= 0:
                break
            self._window -= size
            self._credit[stream] -= size
            self._frame(_DATA, _END_STREAM if last and size == len(data) else 0, stream, bytes(data[:size]))
            self._unsent.popleft()
            if size < len(data):
                self._unsent.appendleft((stream, data[size:], last))
        if self._received > _OUR_WINDOW // 2:
            self._frame(_WINDOW, 0, 0, struct.pack(">I", self._received))
            self._received = 0
        if self._out:
            self._socket.sendall(b"".join(self._out))
            self._out.clear()

    def _frame(self, kind: int, flags: int, stream: int, body: bytes) -> None:
        self._out += (_FRAME.pack(len(body) << 8 | kind, flags, stream), body)
