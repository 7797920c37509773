"""The Open Inference Protocol gateway in front of Triton, and the tools of its operator.

`server` starts the gateway. An RPC goes through `service`, `open_requests` and `rpc_methods`, in
that order. `diagnosis` and `model_checks` implement `slackwater doctor`. `profiling`, `measurement`
and `calibration` implement `slackwater profile` and `slackwater calibrate`.
"""
