"""Reading, decoding, judging and resampling photos and videos."""
