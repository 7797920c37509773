from slackwater import Config
from slackwater.actors.terms.capacity import Machine, capacity

GIB = 2**30


def test_the_desktop_gets_whole_cores_and_a_quota_is_respected():
    machine = Machine(tuple((core, core + 8) for core in range(8)), 16, 64 * GIB)
    shared = capacity(Config(), machine)
    assert (shared.cores, set(range(16)) - set(shared.pool)) == (14, {0, 8})
    assert capacity(Config(), Machine(machine.physical_cores, 3, 64 * GIB)).cores == 3
    assert capacity(Config(memory="1GiB"), machine).cores == 2
