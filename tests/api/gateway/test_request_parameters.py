import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("tritonclient.grpc", reason="it comes with the extra `gateway`")

from tritonclient.grpc.service_pb2 import ModelInferRequest

from slackwater import Stream
from slackwater.gateway.refusals import MAX_DETAILS_CHARS, RpcRefusedError
from slackwater.gateway.request_parameters import (
    AGE,
    CLASS,
    DEADLINE,
    KEY,
    RequestParameters,
    parse_parameters,
)

KINDS = {
    "bool_param": st.booleans(),
    "int64_param": st.integers(-(2**63), 2**63 - 1) | st.integers(0, 99),
    "uint64_param": st.integers(0, 2**64 - 1),
    "double_param": st.floats() | st.floats(0, 99),
    "string_param": st.text("1.é\0") | st.just("é" * 999),
}
values = st.one_of(st.just({}), *(st.fixed_dictionaries({k: v}) for k, v in KINDS.items()))
names = st.sampled_from([AGE, AGE, DEADLINE, KEY, CLASS, "other", "slackwater_" + "x" * 999])


@given(st.dictionaries(names, values, max_size=3), st.sampled_from(["latest", "latest_per_key"]))
def test_any_parameters_are_refused_or_are_what_the_runtime_takes(parameters, queue):
    try:
        parsed = parse_parameters(ModelInferRequest(parameters=parameters), Stream(queue=queue))
    except RpcRefusedError as refusal:
        problem = str(refusal)
    else:
        given = {name: next(iter(value.values()), None) for name, value in parameters.items()}
        assert parsed == RequestParameters(given.get(AGE, 0), given.get(DEADLINE), given.get(KEY))
        assert parameters.keys() <= {AGE, DEADLINE, KEY, "other"}
        assert not any(isinstance(value, bool) for value in parsed)
        assert 0 <= parsed.age_ms < math.inf
        assert DEADLINE not in parameters or 0 < parsed.deadline_ms < math.inf
        assert (parsed.key is not None) == (queue == "latest_per_key")
        return
    assert "slackwater_" in problem
    assert len(problem) < MAX_DETAILS_CHARS
