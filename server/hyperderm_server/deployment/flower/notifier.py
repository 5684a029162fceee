"""Long polling: a site's question for work is held until there is some."""

import asyncio


class Notifier:
    """Wakes the requests that wait for work. Any thread may call `notify`."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Future[None]] = set()

    def notify(self) -> None:
        for waiter in self._waiting.copy():
            waiter.get_loop().call_soon_threadsafe(waiter.cancel)

    def listen(self) -> asyncio.Future[None]:
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.add(waiter)
        waiter.add_done_callback(self._waiting.discard)
        return waiter
