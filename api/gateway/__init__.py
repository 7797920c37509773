"""The Open Inference Protocol gateway in front of Triton, and its operator's tools."""
