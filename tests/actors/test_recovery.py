from tests.actors.full_disk import fill_disk as fill_disk  # until every import is moved
