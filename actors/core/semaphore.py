"""A fair semaphore whose waiters leave in constant time.

On asyncio, anyio's searches its whole line for each waiter that is cancelled.
"""

from collections import OrderedDict

import anyio.lowlevel

from slackwater.actors.core.waker import Waker, bell_maker


class Semaphore:
    def __init__(self, value: int) -> None:
        self.value = value
        self._new_bell = bell_maker()
        self._waiters: OrderedDict[Waker, None] = OrderedDict()

    async def acquire(self) -> None:
        """Gives no other task a turn unless it has to wait."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        if self.value:
            self.value -= 1
            return
        bell = self._new_bell()
        self._waiters[bell] = None
        try:
            await bell.wait()
        except BaseException:
            if bell in self._waiters:
                del self._waiters[bell]
            else:
                # Its turn came together with the cancellation, and goes to the next.
                self.release()
            raise

    def release(self) -> None:
        if self._waiters:
            bell, _ = self._waiters.popitem(last=False)
            bell.ring()
        else:
            self.value += 1

    async def __aenter__(self) -> None:
        await self.acquire()

    async def __aexit__(self, *_: object) -> None:
        self.release()
