"""The Open Inference Protocol gateway in front of Triton, and the tools of its operator.

`server` starts the gateway. A call passes `service`, `open_requests` and `rpc_methods`, in that
order. `diagnosis` and `model_checks` serve `slackwater doctor`. `profiling`, `measurement` and
`calibration` serve `slackwater profile` and `slackwater calibrate`.
"""
