import anyio

from slackwater import sim


def order_of_ties(seed):
    order = []

    async def note(number):
        for _ in range(20):
            await anyio.sleep(3600)
            order.append(number)

    async def main():
        async with anyio.create_task_group() as group:
            for number in range(8):
                group.start_soon(note, number)
        return anyio.current_time()

    assert sim.run(main, seed=seed) == 20 * 3600
    return order


def test_the_seed_alone_decides_the_order_of_ties():
    assert order_of_ties(1) == order_of_ties(1) != order_of_ties(2)
